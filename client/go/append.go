package firmlog

import (
	"context"
	"time"
)

// A Batch is records that are stored together, with consecutive LSNs, or not at
// all. An append has made its copy of them by the time that it returns.
type Batch struct {
	Records []Record
	// ExpectedNextLSN, if not 0, is the LSN that the first record must get.
	ExpectedNextLSN uint64
	// ExpectedKeyLSN, if set, is the LSN of the last record with the key that all
	// of Records share; 0 means that the key must be new.
	ExpectedKeyLSN *uint64
	// FenceToken is the log's, if it was ever fenced. A [Writer] uses its own
	// where this is 0.
	FenceToken uint64
}

// A Result says that a call's records are durable at [FirstLSN, LastLSN].
type Result struct {
	FirstLSN uint64
	LastLSN  uint64
	Time     time.Time
	LogID    uint64
	// Duplicate means that an earlier attempt had stored them.
	Duplicate bool
}

// An answer is a failure or, if that is nil, a result. A commit's has parts.
type answer struct {
	result  Result
	parts   []Result
	failure *Error
}

// Append stores one record and returns once it is durable. A failure affects
// this call alone. Concurrent calls are merged into batches.
//
// Cancelling the context withdraws a record that is still waiting alone to be
// sent. Any other may yet be stored, and the error says so.
func (l Log) Append(ctx context.Context, body []byte) (Result, error) {
	return l.AppendBatch(ctx, Batch{Records: []Record{{Body: body}}})
}

// AppendBatch is [Log.Append] for several records, keys, headers and conditions.
func (l Log) AppendBatch(ctx context.Context, batch Batch) (Result, error) {
	a := l.client.pipeline.append(ctx, nil, &l, &call{Batch: batch})
	return a.result, a.failure.orNil()
}

// AppendAsync starts an append. It waits only while the client's buffer is
// full. The append keeps the context's deadline, but cannot be cancelled once
// this has returned.
//
// Use a [Writer] where nothing may commit after a failure.
func (l Log) AppendAsync(ctx context.Context, body []byte) Pending {
	return l.AppendBatchAsync(ctx, Batch{Records: []Record{{Body: body}}})
}

// AppendBatchAsync is [Log.AppendAsync] for a [Batch].
func (l Log) AppendBatchAsync(ctx context.Context, batch Batch) Pending {
	return l.client.pipeline.appendAsync(ctx, nil, &l, batch)
}

// A Pending is an append that is under way. Dropping it does not stop the
// append. It may be copied, shared between goroutines and kept after its client
// is closed. The zero value holds no append, and fails.
type Pending struct {
	pipeline *pipeline
	batch    *batch
	// This call's records within the batch.
	offset, count uint32
}

var alreadyDone = func() chan struct{} {
	done := make(chan struct{})
	close(done)
	return done
}()

// Done returns a channel that is closed once the append is durable or has
// failed, which is by its deadline at the latest.
func (p Pending) Done() <-chan struct{} {
	if p.batch == nil || p.batch.done.Load() {
		return alreadyDone
	}
	p.pipeline.mu.Lock()
	defer p.pipeline.mu.Unlock()
	if p.batch.done.Load() {
		return alreadyDone
	}
	return p.batch.whenDone()
}

// Wait returns the append's answer. If the context ends first, the error has an
// unknown outcome, the append goes on, and Wait may be called again.
func (p Pending) Wait(ctx context.Context) (Result, error) {
	if p.batch == nil {
		return Result{}, refusal(ErrInvalidArgument, "the Pending holds no append")
	}
	if !p.batch.done.Load() {
		p.pipeline.mu.Lock()
		err := p.pipeline.drive(ctx, p.batch)
		p.pipeline.mu.Unlock()
		if !p.batch.done.Load() {
			return Result{}, err.withOutcome(ErrOutcomeUnknown)
		}
	}
	a := p.answer()
	return a.result, a.failure.orNil()
}

// answer is for a batch that is done.
func (p Pending) answer() answer {
	a := p.batch.answer
	if a.failure == nil {
		a.result.FirstLSN += uint64(p.offset)
		a.result.LastLSN = a.result.FirstLSN + uint64(p.count) - 1
	}
	return a
}
