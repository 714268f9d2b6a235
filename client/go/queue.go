package firmlog

import (
	"cmp"
	"slices"
	"time"

	"firmlog.dev/firmlog/internal/ring"
)

const (
	// The daemon knows a retry of so many batches of a client, and of a producer.
	clientWindow   = 2048
	producerWindow = 64
	// A minute short of when the daemon forgets a quiet client.
	resendLimit = 4 * time.Minute

	// Merging stops here, so that a backlog goes out as a pipeline of batches.
	maxMergedBytes = 128 << 10
	// Merged calls share the latest of their deadlines.
	maxDeadlineSpread = 10 * time.Millisecond
	// With so many in flight the daemon has work enough, so the newest can fill up.
	busyBatches = 64

	// What a batch counts for in Options.MaxBufferedBytes, besides its records.
	batchOverheadBytes = 256
)

// A queue holds the rules in docs/writing-a-client.md for numbering, merging and
// retrying. It does no I/O and never waits. The pipeline's mutex guards it.
type queue struct {
	clientID [16]byte
	clock    stamp
	// By number. The first inFlight stay until their answers come, even if they fail.
	batches                []*batch
	inFlight               int
	lastNumber, lastCommit uint64
	pendingBytes           int
	spare                  *batch // Nobody refers to it.

	// Blocking calls that were answered, less the calls made since.
	returning int
	// The latest session has had an answer other than "try again".
	answered bool
	// No batch expires before this.
	nextDeadline instant
	// The first failure of an asynchronous call since the last flush.
	asyncFailure *Error
}

// accept queues the call's records as the last of the batch that it returns.
func (q *queue) accept(l *lane, log *Log, c *call) *batch {
	b, logID := l.open, cmp.Or(log.id, l.logID)
	if b == nil || b.Number < q.lastCommit || !b.admits(c, logID) {
		b = q.newBatch(l, c)
		b.Log, b.LogID = log.name, logID
		q.batches = append(q.batches, b)
	}
	sizeBefore := len(b.Records)
	b.Records = append(slices.Grow(b.Records, c.size+len(c.Records)*packingBytes), c.commit...)
	for i := range c.Records {
		b.Records = packRecord(b.Records, &c.Records[i])
	}
	b.calls++
	b.count += len(c.Records)
	b.async = b.async || c.async
	b.deadline = max(b.deadline, c.deadline)
	l.records += uint64(len(c.Records))
	q.pendingBytes += len(b.Records) - sizeBefore
	q.returning = max(q.returning-1, 0)
	return b
}

// reject returns a failed batch for a call that cannot be accepted.
func (q *queue) reject(l *lane, c *call, err *Error) *batch {
	b := q.newBatch(l, c)
	b.count, b.async = len(c.Records), c.async
	l.records += uint64(b.count)
	q.finish(b, &answer{failure: err})
	return b
}

func (q *queue) newBatch(l *lane, c *call) *batch {
	q.lastNumber++
	b := q.spare
	if q.spare = nil; b == nil {
		b = new(batch)
	}
	*b = batch{lane: l, firstDeadline: c.deadline, buffer: spareBuffers.Get().(*[]byte)}
	b.ClientID, b.Number, b.Records = q.clientID, q.lastNumber, *b.buffer
	b.FenceToken, b.ExpectedNextLSN = c.FenceToken, c.ExpectedNextLSN
	if c.ExpectedKeyLSN != nil {
		b.ExpectsKeyLSN, b.ExpectedKeyLSN = true, *c.ExpectedKeyLSN
	}
	if c.commit != nil {
		b.Commit, q.lastCommit = true, b.Number
	}
	if l.writer {
		b.AfterBatch, l.lastNumber = l.lastNumber, b.Number
	}
	if l.producer != "" {
		b.Producer, b.Sequence = l.producer, l.firstSequence+l.records
	}
	if l.open = nil; c.merges() && !l.repeatable {
		l.open = b
	}
	q.pendingBytes += batchOverheadBytes
	return b
}

// send offers batches to submit, which copies one or reports that it has no room.
func (q *queue) send(submit func(*ring.Batch) bool) {
	for q.inFlight < min(len(q.batches), clientWindow) {
		b := q.batches[q.inFlight]
		l := b.lane
		filling := l.open == b && q.inFlight >= busyBatches && q.inFlight == len(q.batches)-1
		if b.mayBeForgotten() && time.Since(b.firstSent.wall) > resendLimit {
			q.sweep(timedOut(nil), func(other *batch) bool { return other == b })
			continue
		}
		b.AnsweredBelow = q.batches[0].Number
		if filling || l.repeatable && q.inFlight >= producerWindow || !submit(&b.Batch) {
			return
		}
		if !b.Resent {
			b.firstSent = q.clock.next()
		}
		if l.open == b {
			l.open = nil
		}
		q.inFlight, b.sent = q.inFlight+1, true
	}
}

// answer takes the session's next answer. An error means that the session is over.
func (q *queue) answer(a *answer) *Error {
	if q.inFlight == 0 {
		return sessionLost("it sent an answer too many")
	}
	if a.failure != nil && (a.failure.failsSession() || a.failure.tooOld()) {
		return a.failure
	}
	b, l := q.batches[0], q.batches[0].lane
	if q.batches[0] = nil; len(q.batches) == 1 {
		q.batches = q.batches[:0] // So a lone caller allocates nothing.
	} else {
		q.batches = q.batches[1:]
	}
	q.answered = true
	q.inFlight--
	if !b.Commit && (a.failure == nil || a.failure.Reason == ErrLogReplaced || a.failure.Reason == ErrLogNotFound) {
		l.logID = a.result.LogID
	}
	if !b.done.Load() {
		if q.finish(b, a); a.failure != nil && l.writer {
			q.sweep(nil, nil)
		}
	}
	return nil
}

func (q *queue) finish(b *batch, a *answer) {
	l, count := b.lane, uint64(b.count)
	switch {
	case a.failure == nil:
		l.progress.Durable += count
		l.progress.LastLSN = a.result.LastLSN
	case a.failure.Outcome == ErrNotWritten:
		l.progress.NotWritten += count
	default:
		l.progress.Unknown += count
	}
	l.stop(b, a.failure)
	if b.async {
		q.asyncFailure = cmp.Or(q.asyncFailure, a.failure)
	} else if a.failure == nil {
		q.returning += b.calls
	}
	q.pendingBytes -= batchOverheadBytes + len(b.Records)
	*b.buffer = b.Records[:0]
	spareBuffers.Put(b.buffer)
	b.buffer, b.Records, b.answer = nil, nil, *a
	if b.done.Store(true); b.wake != nil {
		close(b.wake)
	}
}

// requeue is for a session that has ended. The error says whether it may have
// stored what it left unanswered.
func (q *queue) requeue(err *Error, atMostOnce bool) {
	for _, b := range q.batches[:q.inFlight] {
		b.sent, b.Resent = false, b.Resent || err.Outcome == ErrOutcomeUnknown
		if b.mayBeForgotten() {
			b.deadline = min(b.deadline, b.firstSent.add(resendLimit))
		}
	}
	q.inFlight = 0
	q.sweep(err, func(b *batch) bool { return atMostOnce && b.Resent && b.Producer == "" })
}

// sweep fails the batches that are chosen, if any, and those behind a writer's failure.
func (q *queue) sweep(err *Error, chosen func(*batch) bool) {
	q.nextDeadline = never
	for _, b := range q.batches {
		l, outcome := b.lane, ErrNotWritten
		behind := l.failure != nil && b.Number > l.stoppedAt
		// The daemon stores none of a writer's batches behind one that it did not store.
		if (b.sent || b.Resent) && !(behind && l.failure.Outcome == ErrNotWritten) {
			outcome = ErrOutcomeUnknown
		}
		switch {
		case b.done.Load():
		case chosen != nil && chosen(b):
			q.finish(b, &answer{failure: err.withOutcome(outcome)})
		case behind:
			q.finish(b, &answer{failure: l.aborted().withOutcome(outcome)})
		default:
			q.nextDeadline = min(q.nextDeadline, b.deadline)
		}
	}
	q.batches = slices.DeleteFunc(q.batches, func(b *batch) bool { return b.done.Load() && !b.sent })
}

func (q *queue) failAll(err *Error) { q.sweep(err, func(*batch) bool { return true }) }

// abandon lets one caller give up on a batch that is not done, and returns that
// caller's error. The batch goes on if it has other callers, or may have been stored.
func (q *queue) abandon(b *batch, err *Error) *Error {
	withdrawn := b.calls == 1 && !b.sent && !b.Resent
	if !withdrawn {
		err = err.withOutcome(ErrOutcomeUnknown)
	}
	b.lane.stop(b, err)
	q.sweep(err, func(other *batch) bool { return withdrawn && other == b })
	return err
}
