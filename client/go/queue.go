package firmlog

import (
	"cmp"
	"iter"
	"slices"
	"strings"
	"time"

	"firmlog.dev/firmlog/internal/ring"
)

const (
	// The daemon recognizes a retry of any of a producer's last so many batches.
	producerWindow = 64
	// A minute short of when the daemon forgets a temporary producer.
	resendLimit = 4 * time.Minute

	// Merging stops here, so that a backlog goes out as a pipeline of batches.
	maxMergedBytes = 128 << 10
	// Merged calls share the latest of their deadlines.
	maxDeadlineSpread = 10 * time.Millisecond

	// What a batch counts for in Options.MaxBufferedBytes, besides its records.
	batchOverheadBytes = 256
	// What is kept for reuse.
	maxSpareBuffers = 256
	maxSpareBytes   = 4 << 20
)

// A queue holds the rules for appends in docs/clients.md: merging, numbering,
// retries and outcomes. It does no I/O and never waits. The pipeline's mutex
// guards it.
type queue struct {
	// In the order of their ordinals, inFlight first. A batch that fails in
	// flight stays there, to be matched with its answer.
	inFlight, queued batchList

	// Answers still to come to batches that were behind a failed one.
	answersToSkip int
	resume        bool
	writerStopped bool // Since the last sweep.

	// Blocking calls that were answered, less the calls made since.
	returning int

	pending      int
	pendingBytes int
	lastOrdinal  uint64
	// Counts the answers other than "try again".
	answers uint64
	// No batch expires before this.
	nextDeadline instant
	// The first failure of an asynchronous call since the last flush.
	asyncFailure *Error

	spareBatch   *batch
	spareBuffers [][]byte
	spareBytes   int
}

// accept queues the call's records as the last of the batch that it returns.
func (q *queue) accept(l *lane, c *call) *batch {
	b := l.open
	if b == nil || !b.admits(c) {
		b = q.newBatch(l, c)
	}
	sizeBefore := len(b.Records)
	b.Records = slices.Grow(b.Records, c.size+len(c.Records)*packingBytes)
	for i := range c.Records {
		b.Records = packRecord(b.Records, &c.Records[i])
	}
	b.calls++
	q.returning = max(q.returning-1, 0)
	b.count += len(c.Records)
	b.async = b.async || c.async
	b.deadline = max(b.deadline, c.deadline)
	l.progress.Pending += uint64(len(c.Records))
	q.pendingBytes += len(b.Records) - sizeBefore
	return b
}

// reject accounts for a call that failed before it was accepted. The writer may be nil.
func (q *queue) reject(writer *lane, c *call, err *Error) {
	if c.async {
		q.asyncFailure = cmp.Or(q.asyncFailure, err)
	}
	if writer != nil {
		writer.progress.NotWritten += uint64(len(c.Records))
		q.lastOrdinal++
		writer.stop(q.lastOrdinal, err)
	}
}

func (q *queue) newBatch(l *lane, c *call) *batch {
	b := q.spareBatch
	if q.spareBatch = nil; b == nil {
		b = new(batch)
	}
	q.lastOrdinal++
	b.lane, b.ordinal = l, q.lastOrdinal
	b.firstDeadline, b.deadline = c.deadline, c.deadline
	b.Log, b.LogID = l.log, l.logID
	b.FenceToken = cmp.Or(c.FenceToken, l.fenceToken)
	b.ExpectedNextLSN = c.ExpectedNextLSN
	if c.ExpectedKeyLSN != nil {
		b.ExpectsKeyLSN, b.ExpectedKeyLSN = true, *c.ExpectedKeyLSN
	}
	if last := len(q.spareBuffers) - 1; last >= 0 {
		b.Records, q.spareBuffers[last] = q.spareBuffers[last], nil
		q.spareBuffers = q.spareBuffers[:last]
		q.spareBytes -= cap(b.Records)
	}

	q.queued.pushBack(b)
	if l.open = nil; l.merges && !c.conditional() {
		l.open = b
	}
	q.pending++
	q.pendingBytes += batchOverheadBytes
	q.nextDeadline = min(q.nextDeadline, c.deadline)
	return b
}

// recycle takes back a batch that nobody refers to.
func (q *queue) recycle(b *batch) {
	*b = batch{}
	q.spareBatch = b
}

// A submitter copies a batch, or reports that it has no room.
type submitter interface{ Submit(*ring.Batch) bool }

// send submits what the session and the producers' windows have room for.
func (q *queue) send(to submitter) {
	for b := q.queued.front; b != nil && b.lane.inFlight < producerWindow; b = q.queued.front {
		l := b.lane
		if !b.uncertain && l.producer != "" {
			b.Producer, b.Sequence = l.producer, l.nextSequence
		}
		b.Resume = q.resume
		if !to.Submit(&b.Batch) {
			return
		}
		if !b.uncertain {
			b.firstSent = now()
			l.nextSequence += uint64(b.count)
		}
		if l.open == b {
			l.open = nil
		}
		l.inFlight++
		b.sent = true
		q.inFlight.pushBack(q.queued.popFront())
		q.resume = false
	}
}

// answer takes the session's next answer: a failure or, if that is nil, a
// result. If it returns an error, the session is of no more use.
func (q *queue) answer(result Result, failure *Error) *Error {
	switch {
	case q.answersToSkip > 0:
		q.answersToSkip--
	case q.inFlight.front == nil:
		return &Error{Reason: ErrUnavailable, Outcome: ErrOutcomeUnknown, Message: "the daemon sent an answer too many"}
	case failure == nil:
		q.stored(result)
	case failure.Reason == ErrUnavailable || failure.groupRefusal() || failure.Outcome == ErrOutcomeUnknown:
		return failure
	default:
		q.refused(failure)
	}
	return nil
}

func (q *queue) stored(result Result) {
	q.answers++
	b := q.inFlight.popFront()
	b.lane.inFlight--
	if !b.done.Load() {
		b.result = result
		if !b.async {
			q.returning += b.calls
		}
		b.lane.progress.Durable += uint64(b.count)
		b.lane.progress.LastLSN = result.LastLSN
		q.finish(b)
	}
}

func (q *queue) refused(err *Error) {
	q.answers++
	b := q.inFlight.front
	l := b.lane
	if err.Reason == ErrLogReplaced || err.Reason == ErrLogNotFound {
		l.stale = true
	}
	// These two come after the daemon's check for a retry.
	settled := !b.uncertain || err.Reason == ErrFenced || err.Reason == ErrConflict
	forgotten := err.Reason == ErrSequenceGap && !b.uncertain && !l.named && b.Sequence > 1
	if settled && b.uncertain {
		q.settle(b)
	}
	if forgotten {
		l.changeProducer()
	} else if !b.done.Load() {
		q.fail(b, err, !settled)
	}
	// The daemon writes nothing more until it sees Resume, so there is no need
	// to wait for it to say so.
	q.answersToSkip = q.inFlight.size - 1
	q.resume = true
	q.requeue(err)
}

// settle notes that an uncertain batch was not stored, and so neither were its
// producer's later ones.
func (q *queue) settle(refused *batch) {
	for b := range q.all() {
		if b.uncertain && b.lane == refused.lane && b.Producer == refused.Producer {
			b.returnNumbers()
		}
	}
}

// sessionEnded queues what the session left unanswered for the next.
func (q *queue) sessionEnded(err *Error) {
	q.requeue(err)
	q.answersToSkip = 0
}

// requeue moves the batches in flight back to the queue. The error says whether
// this attempt may have stored them.
func (q *queue) requeue(err *Error) {
	var again batchList
	for q.inFlight.front != nil {
		b := q.inFlight.popFront()
		b.lane.inFlight--
		b.sent = false
		b.uncertain = b.uncertain || err.Outcome == ErrOutcomeUnknown
		switch {
		case !b.uncertain:
			b.returnNumbers()
		case strings.HasPrefix(b.Producer, temporaryPrefix):
			b.deadline = min(b.deadline, b.firstSent.add(resendLimit))
			q.nextDeadline = min(q.nextDeadline, b.deadline)
		case b.Producer == "" && !b.done.Load():
			q.fail(b, err, true)
		}
		if !b.done.Load() {
			again.pushBack(b)
		}
	}
	q.queued.pushFront(again)
	if q.writerStopped {
		q.sweep(func(*batch) *Error { return nil })
	}
}

func (q *queue) finish(b *batch) {
	if b.lane.open == b {
		b.lane.open = nil
	}
	b.lane.progress.Pending -= uint64(b.count)
	q.pending--
	q.pendingBytes -= batchOverheadBytes + len(b.Records)
	if size := cap(b.Records); len(q.spareBuffers) < maxSpareBuffers && q.spareBytes+size <= maxSpareBytes {
		q.spareBuffers = append(q.spareBuffers, b.Records[:0])
		q.spareBytes += size
	}
	b.Records = nil
	b.done.Store(true)
	if b.wake != nil {
		close(b.wake)
	}
}

func (q *queue) fail(b *batch, err *Error, maybeStored bool) {
	l := b.lane
	if maybeStored {
		b.err = err.withOutcome(ErrOutcomeUnknown)
		l.progress.Unknown += uint64(b.count)
	} else {
		b.err = err.withOutcome(ErrNotWritten)
		l.progress.NotWritten += uint64(b.count)
	}
	if b.async {
		q.asyncFailure = cmp.Or(q.asyncFailure, b.err)
	}
	if l.stop(b.ordinal, b.err) {
		q.writerStopped = true
	}
	// Nobody knows which number this producer is at now.
	if maybeStored && !l.writer && b.Producer != "" && b.Producer == l.producer {
		l.changeProducer()
	}
	q.finish(b)
}

// sweep fails the batches that the verdict gives an error for, and those behind
// a writer's failure.
func (q *queue) sweep(verdict func(*batch) *Error) {
	q.nextDeadline = never
	for b := range q.unanswered() {
		err := verdict(b)
		if err == nil && b.ordinal > b.lane.stoppedAt {
			err = b.lane.aborted()
		}
		if err == nil {
			q.nextDeadline = min(q.nextDeadline, b.deadline)
		} else {
			q.fail(b, err, b.sent || b.uncertain)
		}
	}
	var kept batchList
	for q.queued.front != nil {
		if b := q.queued.popFront(); !b.done.Load() {
			kept.pushBack(b)
		}
	}
	q.queued = kept
	q.writerStopped = false
}

// expire fails the batches that are past their deadline. The cause is for the message.
func (q *queue) expire(cause *Error) {
	at := now()
	if at < q.nextDeadline {
		return
	}
	err := timedOut(cause)
	q.sweep(func(b *batch) *Error {
		if b.deadline <= at {
			return err
		}
		return nil
	})
}

func (q *queue) failAll(err *Error) { q.sweep(func(*batch) *Error { return err }) }

// abandon lets one caller give up on a batch that is not done, and returns that
// caller's error. The batch goes on if it has other callers, or if it may have
// been stored, since its producer's later batches depend on it.
func (q *queue) abandon(b *batch, err *Error) *Error {
	withdrawn := b.calls == 1 && !b.sent && !b.uncertain
	if !withdrawn {
		err = err.withOutcome(ErrOutcomeUnknown)
	}
	if stopped := b.lane.stop(b.ordinal, err); stopped || withdrawn {
		q.sweep(func(other *batch) *Error {
			if other == b && withdrawn {
				return err
			}
			return nil
		})
	}
	return err
}

// all yields the batches, oldest first.
func (q *queue) all() iter.Seq[*batch] {
	return func(yield func(*batch) bool) {
		for _, b := range [...]*batch{q.inFlight.front, q.queued.front} {
			for ; b != nil; b = b.next {
				if !yield(b) {
					return
				}
			}
		}
	}
}

func (q *queue) unanswered() iter.Seq[*batch] {
	return func(yield func(*batch) bool) {
		for b := range q.all() {
			if !b.done.Load() && !yield(b) {
				return
			}
		}
	}
}
