package firmlog

import (
	"sync"
	"sync/atomic"

	"firmlog.dev/firmlog/internal/ring"
)

// A lane is one writer's appends, the independent appends to one log, or all
// commits. The pipeline's mutex guards it.
type lane struct {
	writer        bool
	producer      string
	firstSequence uint64
	// The writer was given its sequence, so that a later run can repeat its batches.
	repeatable bool

	logID      uint64 // As the last answer told it.
	records    uint64 // Of all its calls.
	lastNumber uint64
	open       *batch // Its newest, if that can take more calls and was not sent.
	// A writer's earliest failure. Its batches past stoppedAt must not commit.
	failure   *Error
	stoppedAt uint64
	progress  Progress // Without Pending and Err.
}

// stop notes a batch's failure, which may be nil, if that is a writer's earliest.
func (l *lane) stop(b *batch, err *Error) {
	if err != nil && l.writer && (l.failure == nil || b.Number <= l.stoppedAt) {
		l.stoppedAt, l.failure = b.Number, err
	}
}

func (l *lane) aborted() *Error {
	return refusal(ErrAborted, "an earlier append of this writer failed: %s", l.failure.Message)
}

// A call is one request to append or to commit.
type call struct {
	Batch
	commit   []byte // Serialized. If not nil, it takes the place of the Batch.
	size     int
	deadline instant
	async    bool
}

func (c *call) merges() bool {
	return c.commit == nil && c.ExpectedNextLSN == 0 && c.ExpectedKeyLSN == nil
}

// A batch holds one call, or several that were merged. The pipeline's mutex
// guards it, except that anybody may read the answer once it is done.
type batch struct {
	ring.Batch
	buffer       *[]byte // Where Records came from.
	lane         *lane
	count, calls int

	firstDeadline instant // Of its first call.
	deadline      instant // The latest of its calls'.
	firstSent     stamp

	async bool // One of its callers may never wait for it.
	sent  bool // It is in flight. One that is in doubt has Resent.

	done   atomic.Bool
	wake   chan struct{} // Made for the first who has to wait.
	answer answer
}

// Allocating one for each batch would show on the ring.
var spareBuffers = sync.Pool{New: func() any { return new([]byte) }}

func (b *batch) admits(c *call, logID uint64) bool {
	spread := c.deadline - b.firstDeadline
	return !b.done.Load() && c.merges() && b.LogID == logID && b.FenceToken == c.FenceToken &&
		len(b.Records)+c.size < maxMergedBytes &&
		b.count+len(c.Records) <= MaxBatchRecords &&
		max(spread, -spread) <= instant(maxDeadlineSpread)
}

func (b *batch) mayBeForgotten() bool {
	return b.Resent && (b.Producer == "" || b.Producer[:1] == temporaryPrefix)
}

// whenDone must be called before the batch is done.
func (b *batch) whenDone() <-chan struct{} {
	if b.wake == nil {
		b.wake = make(chan struct{})
	}
	return b.wake
}
