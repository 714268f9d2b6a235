package firmlog

import (
	"cmp"
	"crypto/rand"
	"math"
	"sync/atomic"

	"firmlog.dev/firmlog/internal/ring"
)

// A producer whose name starts with this is forgotten after a quiet spell.
const temporaryPrefix = "~"

// A lane is one writer's appends, or all the independent appends to one log.
type lane struct {
	// These never change.
	log        string
	logID      uint64
	fenceToken uint64
	writer     bool
	named      bool // The caller chose its producer.
	merges     bool

	// The pipeline's mutex guards the rest.
	producer     string // Empty if batches are never sent twice.
	nextSequence uint64
	inFlight     int
	// Its newest batch, while later calls can still join that.
	open *batch
	// The name may now belong to another log.
	stale bool
	// A writer's earliest failure. Its batches past stoppedAt must not commit.
	failure   *Error
	stoppedAt uint64
	progress  Progress
}

func newLane(log string, logID uint64, options *Options) *lane {
	l := &lane{log: log, logID: logID, merges: true, stoppedAt: math.MaxUint64}
	if !options.AtMostOnce {
		l.changeProducer()
	}
	return l
}

func (l *lane) changeProducer() {
	// 100 random bits: short, to leave room for the record in a ring slot.
	l.producer = temporaryPrefix + rand.Text()[:20]
	l.nextSequence = 1
}

// stop reports whether the lane is a writer, and this is now its earliest failure.
func (l *lane) stop(ordinal uint64, err *Error) bool {
	if !l.writer || ordinal > l.stoppedAt {
		return false
	}
	l.stoppedAt, l.failure = ordinal, err
	return true
}

func (l *lane) aborted() *Error {
	return refusal(ErrAborted, "an earlier append of this writer failed: %s", l.failure.Message)
}

// A call is one request to append.
type call struct {
	Batch
	size     int
	deadline instant
	async    bool
}

func (c *call) conditional() bool { return c.ExpectedNextLSN != 0 || c.ExpectedKeyLSN != nil }

// A batch holds the records of one call, or of several that were merged. The
// pipeline's mutex guards it, except that anybody may read the answer once it
// is done.
type batch struct {
	ring.Batch
	lane    *lane
	next    *batch
	ordinal uint64 // Its place among all of the client's batches.
	count   int
	calls   int

	firstDeadline instant // Of its first call.
	deadline      instant // The latest of its calls'.
	firstSent     instant

	async bool // One of its callers may never wait for it.
	sent  bool // It is in flight.
	// An attempt went unanswered, so it must be sent again as it was.
	uncertain bool

	done   atomic.Bool
	wake   chan struct{} // Made for the first who has to wait.
	result Result
	err    *Error
}

func (b *batch) admits(c *call) bool {
	spread := c.deadline - b.firstDeadline
	return !c.conditional() &&
		len(b.Records)+c.size < maxMergedBytes &&
		b.count+len(c.Records) <= MaxBatchRecords &&
		b.FenceToken == cmp.Or(c.FenceToken, b.lane.fenceToken) &&
		max(spread, -spread) <= instant(maxDeadlineSpread)
}

// returnNumbers is for a batch that is certainly not stored, and so uses up none.
func (b *batch) returnNumbers() {
	if b.Producer == b.lane.producer {
		b.lane.nextSequence = min(b.lane.nextSequence, b.Sequence)
	}
	b.uncertain = false
}

// whenDone must be called before the batch is done.
func (b *batch) whenDone() <-chan struct{} {
	if b.wake == nil {
		b.wake = make(chan struct{})
	}
	return b.wake
}

// A batchList is a first-in, first-out list that allocates nothing.
type batchList struct {
	front, back *batch
	size        int
}

func (l *batchList) pushBack(b *batch) {
	if l.front == nil {
		l.front = b
	} else {
		l.back.next = b
	}
	l.back = b
	l.size++
}

func (l *batchList) popFront() *batch {
	b := l.front
	l.front, b.next = b.next, nil
	l.size--
	return b
}

func (l *batchList) pushFront(other batchList) {
	if other.front == nil {
		return
	}
	if l.front == nil {
		l.back = other.back
	}
	other.back.next, l.front = l.front, other.front
	l.size += other.size
}
