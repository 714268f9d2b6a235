package firmlog

import (
	"cmp"
	"context"
	"io"
	"iter"
	"time"

	"google.golang.org/protobuf/proto"

	pb "firmlog.dev/firmlog/firmlogpb"
)

// A short timeout does not make a following read leave a daemon that is only busy.
const followingLeastLimit = 2 * time.Second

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
// With [ReadOptions.Filters], it starts at the first of the last so many matches.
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
	// Follow waits for new records, until Until has passed.
	Follow bool
	// AllowStale lets any member of a group answer, with committed records that
	// may lag the leader's.
	AllowStale bool
	// Filters leave out the records that fail any of them. At most 16.
	Filters []Filter
	// Reverse gives the same range newest first, so that Limit keeps the newest.
	// It cannot Follow.
	Reverse bool
	// EndLSN, if not 0, leaves out the records from this LSN on.
	EndLSN uint64
}

// A ReadBatch is one response of the daemon. It may have no records; the first
// never has, and a search that finds nothing still reports its progress.
type ReadBatch struct {
	Records []Record
	// NextLSN is where to resume, or to set a cursor, once these are handled. It
	// is 0 while a search has yet to find its start.
	NextLSN uint64
	// CaughtUp means that the reader has had all that was durable when this was sent.
	CaughtUp bool
	LogID    uint64
	// EndLSN is where the read ends, or 0. In a reverse read it falls, and is where
	// to resume.
	EndLSN uint64
	// Scanned is how many records a search has looked at since the batch before.
	Scanned uint64
	// Reached, if not zero, is a time that no later record is before or, in a
	// reverse read, after.
	Reached time.Time
}

func batchFromProto(response *pb.ReadResponse) ReadBatch {
	batch := ReadBatch{
		Records: make([]Record, len(response.Records)), NextLSN: response.NextLsn, CaughtUp: response.CaughtUp,
		LogID: response.LogId, EndLSN: response.EndLsn, Scanned: response.ScannedRecords,
	}
	for i, r := range response.Records {
		batch.Records[i] = recordFromProto(r)
	}
	if response.ReachedUnixNanos != nil {
		batch.Reached = time.Unix(0, *response.ReachedUnixNanos)
	}
	return batch
}

// Read yields records in LSN order or its reverse, which the caller may keep. An
// error is the last thing that it yields. Leaving the loop ends the read.
//
// After a lost connection it resumes with no gap and no repeat. Unless it
// follows, it fails once it has waited [Options.Timeout] for a response. A reader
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
// or needs to know when it has caught up or how far a search has got.
func (l Log) ReadBatches(ctx context.Context, options ReadOptions) iter.Seq2[ReadBatch, error] {
	return func(yield func(ReadBatch, error) bool) {
		err := l.read(ctx, options, func(response *pb.ReadResponse) bool {
			return yield(batchFromProto(response), nil)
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
		Follow: options.Follow, AllowStale: options.AllowStale, Reverse: options.Reverse, EndLsn: options.EndLSN,
	}
	for _, filter := range options.Filters {
		message, err := filter.toProto()
		if err != nil {
			return err
		}
		request.Filters = append(request.Filters, message)
	}
	if !options.Until.IsZero() {
		request.UntilUnixNanos = proto.Int64(unixNanos(options.Until))
	}
	if options.Start.set != nil {
		if err := options.Start.set(request); err != nil {
			return err
		}
	}
	return newReader(l.client.connector, request, deliver).run(ctx)
}

type reader struct {
	connector *connector
	// Always the request that resumes after the last response.
	request *pb.ReadRequest
	deliver func(*pb.ReadResponse) bool
	begun   bool
	// On the daemon's silence.
	limit time.Duration

	// Since the read last made progress.
	giveUp, refusedUntil instant
	pace                 backoff
	cause                *Error
}

func newReader(c *connector, request *pb.ReadRequest, deliver func(*pb.ReadResponse) bool) *reader {
	r := &reader{connector: c, request: request, deliver: deliver, limit: c.options.Timeout}
	if request.Follow {
		r.limit = max(r.limit, followingLeastLimit)
	}
	return r
}

func (r *reader) progressed() {
	r.giveUp, r.refusedUntil, r.pace, r.cause = never, never, backoff{}, nil
	if !r.request.Follow {
		r.giveUp = now().add(r.limit)
	}
}

// run resumes the read if it is called again after a failure.
func (r *reader) run(ctx context.Context) *Error {
	ctx, unbind := r.connector.bind(ctx)
	defer unbind()
	route := r.connector.route
	for r.progressed(); ctx.Err() == nil && now() < r.giveUp; {
		patience, cancel := context.WithDeadline(ctx, r.giveUp.time())
		l, err := r.connector.getLink(patience, anySilence)
		cancel()
		if err == nil {
			if err = r.call(ctx, l); err == nil {
				return nil
			} else if err.Reason == ErrDeadlineExceeded {
				break
			} else if !r.survives(ctx, l, err) {
				return err.withOutcome(ErrNotWritten)
			}
		} else if err.permanent() {
			return err
		}
		// With one address, a member that was removed or cut off leads nowhere.
		if err.Reason != ErrNotLeader || route.given > 1 {
			r.refusedUntil = never
		} else if r.refusedUntil = min(r.refusedUntil, now().add(r.limit)); now() >= r.refusedUntil {
			return err.withOutcome(ErrNotWritten)
		}
		// An attempt that the deadline cut short says little.
		if r.cause == nil || !expired(ctx) && now() < r.giveUp {
			r.cause = blame(r.cause, err)
		}
		r.pace.pause(ctx, min(route.maxPause(), time.Duration(r.giveUp-now())))
	}
	return gaveUp(ctx, r.cause)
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
func (r *reader) call(ctx context.Context, l *link) *Error {
	defer l.release()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var stream pb.LogService_ReadClient
	for {
		opened := stream != nil
		var response *pb.ReadResponse
		var err error
		silent := r.await(l, opened, cancel, func() {
			if !opened {
				stream, err = l.Read(ctx, r.request)
			}
			if err == nil {
				response, err = stream.Recv()
			}
		})
		switch {
		case err == io.EOF:
			return nil
		case silent && r.request.Follow:
			return wentSilent()
		case silent:
			return timedOut(nil)
		case err != nil:
			return l.explain(err)
		}
		l.heard()
		if !response.Searching && (r.request.Reverse || len(r.request.Filters) > 0) {
			return refusal(ErrInvalidArgument, "this daemon is too old to filter or reverse a read")
		}
		// That a call opens does not show that the read can go on.
		resumed := r.begun && !opened
		if more := r.resumeAfter(response); resumed {
			continue
		} else if !r.deliver(response) || !more {
			return nil
		}
		r.progressed()
	}
}

// resumeAfter reports whether the limit allows more.
func (r *reader) resumeAfter(response *pb.ReadResponse) bool {
	r.begun = true
	if since, ok := r.request.Start.(*pb.ReadRequest_SinceUnixNanos); ok {
		r.request.MinTimeUnixNanos = &since.SinceUnixNanos // That time may be yet to come.
	}
	if response.NextLsn != 0 {
		r.request.Start = &pb.ReadRequest_FromLsn{FromLsn: response.NextLsn}
	}
	r.request.LogId, r.request.EndLsn = response.LogId, cmp.Or(response.EndLsn, r.request.EndLsn)
	if r.request.Limit == 0 {
		return true
	}
	r.request.Limit -= min(uint64(len(response.Records)), r.request.Limit)
	return r.request.Limit > 0
}

// await runs receive, and reports whether it had to hang up on a silent daemon.
func (r *reader) await(l *link, opened bool, hangUp, receive func()) (silent bool) {
	limit, deadline := r.limit, r.giveUp
	if r.request.Follow {
		deadline = now().add(limit)
	}
	// The daemon is also quiet while it walks back through a key's history. A sign
	// of life then puts the deadline off.
	mayBeQuiet := opened && (r.request.Follow || len(r.request.Key) > 0)
	waiting, stop := context.WithCancel(context.Background())
	sleepUntil := func(t instant) bool {
		select {
		case <-time.After(time.Duration(t - now())):
		case <-waiting.Done():
		}
		return waiting.Err() == nil
	}
	done := make(chan struct{})
	guard := time.AfterFunc(time.Duration(deadline-now())-limit/2, func() {
		defer close(done)
		for mayBeQuiet && sleepUntil(deadline-instant(limit/2)) {
			if instant(l.lastHeard.Load()).add(limit/4) < now() {
				ctx, cancel := context.WithDeadline(waiting, deadline.time())
				mayBeQuiet = l.probe(ctx) == nil
				cancel()
			}
			deadline = max(deadline, instant(l.lastHeard.Load()).add(limit))
		}
		if silent = sleepUntil(deadline); silent {
			hangUp()
		}
	})
	receive()
	if stop(); !guard.Stop() {
		<-done
	}
	r.giveUp = max(r.giveUp, deadline)
	return silent
}
