package firmlog

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"time"

	pb "firmlog.dev/firmlog/firmlogpb"
)

const (
	// Bounds the work that a crash makes a slow handler do again.
	commitPeriod       = time.Second
	consumerRetryPause = 100 * time.Millisecond
)

// ConsumeOptions may be left zero.
type ConsumeOptions struct {
	// UntilCaughtUp stops once the log is handled and committed up to where it
	// ended at the start.
	UntilCaughtUp bool
}

// An Output is a record that a consumer's or a worker's handler gives for a log.
type Output struct {
	Log    string
	Record Record
}

// Consume gives the handler each record from a cursor on, or from the oldest if
// there is no such cursor yet. It commits the handler's outputs together with the
// cursor, so they are stored once through any crash. Other effects of the handler
// are repeated if the process dies before the commit. The handler may reuse what
// it returned. The outputs for one record must fit a [Commit].
//
// It rides out restarts and fail-overs. If the handler fails or the context ends,
// it commits what was handled and returns that error; after the context's end that
// takes at most [Options.Timeout]. If another consumer has moved the cursor, it
// fails as [ErrConflict].
func (l Log) Consume(ctx context.Context, cursor string, options ConsumeOptions, handle func(Record) ([]Output, error)) error {
	c := consumer{log: l, cursor: cursor, handle: handle}
	err := persist(ctx, func(ctx context.Context) *Error {
		r, err := invokeOn(ctx, l, reads, pb.LogServiceClient.GetCursor,
			&pb.GetCursorRequest{Log: l.name, LogId: l.id, Cursor: cursor})
		c.committed = r.GetCursor().GetNextLsn()
		return err
	})
	if err != nil && err.Reason != ErrCursorNotFound {
		return err
	}
	c.handled = c.committed
	request := &pb.ReadRequest{
		Log: l.name, LogId: l.id, Start: &pb.ReadRequest_FromLsn{FromLsn: c.committed}, Follow: !options.UntilCaughtUp,
	}
	var stopped error
	r := newReader(l.client.connector, request, func(response *pb.ReadResponse) bool {
		c.log.id = response.LogId
		stopped = c.consume(ctx, response.Records)
		return stopped == nil
	})
	if err := persist(ctx, r.run); err != nil {
		return err
	}
	return stopped
}

// persist repeats a step for as long as an outage holds it up.
func persist(ctx context.Context, step func(context.Context) *Error) *Error {
	for {
		err := step(ctx)
		if err == nil || !err.failsSession() && err.Reason != ErrDeadlineExceeded && err.Reason != ErrSequenceExpired {
			return err
		}
		select {
		case <-time.After(consumerRetryPause):
		case <-ctx.Done():
			return gaveUp(ctx, nil)
		}
	}
}

type consumer struct {
	log    Log
	cursor string
	handle func(Record) ([]Output, error)
	// The cursor's position, or 0 if there is none, and the one that it is to get.
	committed, handled uint64
	outputs            outputs
}

// consume handles and commits one response.
func (c *consumer) consume(ctx context.Context, records []*pb.Record) error {
	due := now().add(commitPeriod)
	for _, record := range records {
		if ctx.Err() != nil {
			return c.stop(ctx, gaveUp(ctx, nil))
		}
		outputs, err := c.handle(recordFromProto(record))
		if err != nil {
			return c.stop(ctx, err)
		}
		if c.outputs.add(outputs) != nil {
			// They may fit a commit of their own.
			if err := c.commit(ctx); err != nil {
				return err
			}
			if err := c.outputs.add(outputs); err != nil {
				return err
			}
		}
		c.handled = record.Lsn + 1
		if now() >= due {
			if err := c.commit(ctx); err != nil {
				return err
			}
			due = now().add(commitPeriod)
		}
	}
	return c.commit(ctx).orNil()
}

// stop commits what was handled, and returns the cause.
func (c *consumer) stop(ctx context.Context, cause error) error {
	if err := c.commit(ctx); err != nil {
		return errors.Join(err, cause)
	}
	return cause
}

func (c *consumer) commit(ctx context.Context) *Error {
	if c.handled == c.committed {
		return nil
	}
	commit := Commit{c.outputs.appends, []CommitCursor{{
		c.log.name, c.log.id, c.cursor, CursorUpdate{NextLSN: c.handled, ExpectedNextLSN: &c.committed},
	}}}
	inDoubt := false
	attempt := func(ctx context.Context) *Error {
		ctx, cancel := context.WithTimeout(ctx, c.log.client.connector.options.Timeout)
		defer cancel()
		_, err := c.log.client.commit(ctx, &commit)
		if err == nil || inDoubt && err.Reason == ErrConflict && err.Actual == c.handled {
			c.committed, c.outputs = c.handled, outputs{}
			return nil
		}
		inDoubt = inDoubt || err.Outcome == ErrOutcomeUnknown
		return err
	}
	err := persist(ctx, attempt)
	if err != nil && ctx.Err() != nil {
		err = attempt(context.WithoutCancel(ctx))
	}
	if err != nil && inDoubt {
		return err.withOutcome(ErrOutcomeUnknown)
	}
	return err
}

// outputs are gathered by log for one commit.
type outputs struct {
	appends        []CommitAppend
	places         map[string]int // In appends.
	records, bytes int
	// They are encoded before the handler runs again, and so need no copy.
	borrows bool
}

// add takes all, or none if one is invalid or they would pass a commit's limits.
func (o *outputs) add(more []Output) *Error {
	size, newLogs := o.bytes, []string(nil)
	for i := range more {
		recordSize, err := checkRecord(&more[i].Record)
		if err != nil {
			return err
		}
		size += recordSize
		name := more[i].Log
		if _, known := o.places[name]; known || slices.Contains(newLogs, name) {
			continue
		}
		if err := checkName("log", name); err != nil {
			return err
		}
		// The cursor, or the settlement, is a part too.
		if newLogs = append(newLogs, name); len(o.appends)+len(newLogs) == MaxCommitParts {
			return refusal(ErrTooLarge, "a record's outputs are for more than %d logs", MaxCommitParts-1)
		}
	}
	if count := o.records + len(more); count > MaxBatchRecords {
		return tooLarge("a record", count, MaxBatchRecords, "outputs")
	}
	if size > MaxBatchBytes {
		return tooLarge("a record", size, MaxBatchBytes, "bytes of outputs")
	}

	if o.places == nil {
		o.places = map[string]int{}
	}
	for _, name := range newLogs {
		o.places[name] = len(o.appends)
		o.appends = append(o.appends, CommitAppend{Log: name})
	}
	for _, output := range more {
		to := &o.appends[o.places[output.Log]]
		if !o.borrows {
			output.Record = cloneRecord(output.Record)
		}
		to.Records = append(to.Records, output.Record)
	}
	o.records, o.bytes = o.records+len(more), size
	return nil
}

func cloneRecord(r Record) Record {
	r.Body, r.Key, r.Headers = bytes.Clone(r.Body), bytes.Clone(r.Key), slices.Clone(r.Headers)
	for i := range r.Headers {
		r.Headers[i].Value = bytes.Clone(r.Headers[i].Value)
	}
	return r
}
