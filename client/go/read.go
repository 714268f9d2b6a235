package firmlog

import (
	"context"
	"io"
	"iter"
	"time"

	pb "firmlog.dev/firmlog/firmlogpb"
)

// A Start is where a read begins. The zero value is the oldest record.
type Start struct {
	set func(*pb.ReadRequest) *Error
}

// FromLSN starts at an LSN; 0 is the oldest record.
func FromLSN(lsn uint64) Start {
	return Start{func(r *pb.ReadRequest) *Error {
		r.Start = &pb.ReadRequest_FromLsn{FromLsn: lsn}
		return nil
	}}
}

// Since starts at the first record of this time or later.
func Since(t time.Time) Start {
	return Start{func(r *pb.ReadRequest) *Error {
		r.Start = &pb.ReadRequest_SinceUnixNanos{SinceUnixNanos: unixNanos(t)}
		return nil
	}}
}

// Last starts this many records before the log's end, whatever their keys; 0 is the end.
func Last(count uint64) Start {
	return Start{func(r *pb.ReadRequest) *Error {
		r.Start = &pb.ReadRequest_Last{Last: count}
		return nil
	}}
}

// AtCursor starts at a cursor, which reading does not move.
func AtCursor(name string) Start {
	return Start{func(r *pb.ReadRequest) *Error {
		r.Start = &pb.ReadRequest_Cursor{Cursor: name}
		return checkName("cursor", name)
	}}
}

// ReadOptions that are left zero read the whole log as it is now.
type ReadOptions struct {
	Start Start
	// Until, if not zero, ends the read before the first record of this time or later.
	Until time.Time
	// Limit, if not 0, ends the read after this many records.
	Limit uint64
	// Key, if not empty, leaves out the records with any other.
	Key []byte
	// Follow waits for new records.
	Follow bool
	// AllowStale lets any member of a group answer, with committed records that
	// may lag the leader's.
	AllowStale bool
}

// A ReadBatch is one response of the daemon. It may have no records; the first
// never has.
type ReadBatch struct {
	Records []Record
	// NextLSN is where to resume, or to set a cursor, once these are handled.
	NextLSN uint64
	// CaughtUp means that the reader has had all that was durable when this was sent.
	CaughtUp bool
	LogID    uint64
}

// Read yields records in LSN order, which the caller may keep. An error is the
// last thing that it yields. Leaving the loop ends the read.
//
// After a lost connection it resumes with no gap and no repeat. It gives up
// when it has been unable to for [Options.Timeout], unless it follows. A reader
// that a trim overtakes gets [ErrTrimmed].
func (l Log) Read(ctx context.Context, options ReadOptions) iter.Seq2[Record, error] {
	return func(yield func(Record, error) bool) {
		err := l.read(ctx, options, func(response *pb.ReadResponse) bool {
			for _, r := range response.Records {
				if !yield(recordFromProto(r), nil) {
					return false
				}
			}
			return true
		})
		if err != nil {
			yield(Record{}, err)
		}
	}
}

// ReadBatches is [Log.Read] a batch at a time, for a caller that keeps a position
// or needs to know when it has caught up.
func (l Log) ReadBatches(ctx context.Context, options ReadOptions) iter.Seq2[ReadBatch, error] {
	return func(yield func(ReadBatch, error) bool) {
		err := l.read(ctx, options, func(response *pb.ReadResponse) bool {
			records := make([]Record, len(response.Records))
			for i, r := range response.Records {
				records[i] = recordFromProto(r)
			}
			return yield(ReadBatch{records, response.NextLsn, response.CaughtUp, response.LogId}, nil)
		})
		if err != nil {
			yield(ReadBatch{}, err)
		}
	}
}

// read returns nil once the read is complete or deliver has returned false.
func (l Log) read(ctx context.Context, options ReadOptions, deliver func(*pb.ReadResponse) bool) *Error {
	if err := checkName("log", l.name); err != nil {
		return err
	}
	request := &pb.ReadRequest{
		Log: l.name, LogId: l.id, Limit: options.Limit, Key: options.Key,
		Follow: options.Follow, AllowStale: options.AllowStale,
	}
	if !options.Until.IsZero() {
		request.UntilUnixNanos = new(unixNanos(options.Until))
	}
	if options.Start.set != nil {
		if err := options.Start.set(request); err != nil {
			return err
		}
	}
	ctx, cancel := l.client.connector.bind(ctx)
	defer cancel()
	r := reader{connector: l.client.connector, request: request, deliver: deliver}
	for {
		if resume, err := r.connectAndRead(ctx); !resume {
			return err
		}
	}
}

type reader struct {
	connector *connector
	// Always the request that resumes after the last response.
	request *pb.ReadRequest
	deliver func(*pb.ReadResponse) bool
	begun   bool
}

// connectAndRead tries until a call makes progress, and reports whether that
// call was then cut off.
func (r *reader) connectAndRead(ctx context.Context) (resume bool, err *Error) {
	patience := ctx
	if !r.request.Follow {
		var cancel context.CancelFunc
		patience, cancel = context.WithTimeout(ctx, r.connector.options.Timeout)
		defer cancel()
	}
	var cause *Error
	for pace := new(backoff); patience.Err() == nil; pace.pause(patience, r.connector.route.maxPause()) {
		l, err := r.connector.getLink(patience, anySilence)
		if err == nil {
			var progressed bool
			if progressed, err = r.call(ctx, l); err == nil {
				return false, nil
			} else if !r.survives(ctx, l, err) {
				return false, err.withOutcome(ErrNotWritten)
			} else if progressed {
				return true, nil
			}
		} else if err.permanent() {
			return false, err
		}
		if cause == nil || !expired(patience) {
			cause = blame(cause, err)
		}
	}
	return false, gaveUp(patience, cause)
}

// survives reports whether the read goes on after a call failed so.
func (r *reader) survives(ctx context.Context, l *link, failure *Error) bool {
	if failure.connectionLost() && ctx.Err() != nil {
		return true // The link is not at fault, and the caller finds out why.
	}
	// A stale read may have resumed on a member that is behind the last.
	behind := failure.Reason == ErrOutOfRange || failure.Reason == ErrLogNotFound || failure.Reason == ErrLogReplaced
	if behind && r.begun && r.request.AllowStale {
		r.request.AllowStale = false
		return true
	}
	return r.connector.reroute(l, failure)
}

// call makes one Read call, and releases the link.
func (r *reader) call(ctx context.Context, l *link) (progressed bool, failure *Error) {
	defer l.release()
	stream, err := l.Read(ctx, r.request)
	for err == nil {
		var response *pb.ReadResponse
		if response, err = stream.Recv(); err == io.EOF {
			return progressed, nil
		} else if err != nil {
			break
		}
		l.heard()
		progressed, r.begun = true, true
		r.request.Start = &pb.ReadRequest_FromLsn{FromLsn: response.NextLsn}
		r.request.LogId = response.LogId
		count, limit := uint64(len(response.Records)), r.request.Limit
		if !r.deliver(response) || limit != 0 && count >= limit {
			return true, nil
		}
		if limit != 0 {
			r.request.Limit -= count
		}
	}
	return progressed, l.explain(err)
}
