//go:build linux

package firmlog

import (
	"slices"
	"testing"

	"firmlog.dev/firmlog/internal/ring"
)

// A script drives a queue with no daemon.
type script struct {
	queue
	sent []ring.Batch
}

func (s *script) append(l *lane, batch Batch) *batch {
	batch.Records = []Record{{}}
	return s.accept(l, &Log{name: "log"}, &call{Batch: batch, deadline: never, async: true})
}

// flush returns how many batches it sent.
func (s *script) flush() int {
	before := len(s.sent)
	s.send(func(b *ring.Batch) bool {
		s.sent = append(s.sent, *b)
		return true
	})
	return len(s.sent) - before
}

func TestTheWindowsBoundWhatIsInFlight(t *testing.T) {
	for window, l := range map[int]*lane{
		clientWindow:   {},
		producerWindow: {writer: true, producer: "p", firstSequence: 1, repeatable: true},
	} {
		var s script
		for range window + 2 {
			s.append(l, Batch{ExpectedNextLSN: 1})
		}
		if sent := s.flush(); sent != window {
			t.Errorf("%d were sent, and not %d", sent, window)
		}
		s.answer(&answer{})
		if sent := s.flush(); sent != 1 || s.sent[window].AnsweredBelow != 2 {
			t.Errorf("an answer let %d go, and the last was %+v", sent, s.sent[len(s.sent)-1])
		}
	}
}

func TestCallsMergeUpToACommit(t *testing.T) {
	var s script
	l := new(lane)
	first, second := s.append(l, Batch{}), s.append(l, Batch{})
	s.accept(new(lane), &Log{}, &call{commit: []byte{}})
	third, fourth := s.append(l, Batch{}), s.append(l, Batch{})
	if first != second || second == third || third != fourth {
		t.Errorf("the calls went to the batches %d, %d, %d and %d", first.Number, second.Number, third.Number, fourth.Number)
	}
}

func TestABatchThatIsFillingHoldsUpNoOther(t *testing.T) {
	var s script
	l := new(lane)
	for range busyBatches + 5 {
		s.append(l, Batch{})
		s.flush()
	}
	if len(s.sent) != busyBatches || l.open.calls != 5 {
		t.Fatalf("%d batches were sent", len(s.sent))
	}
	s.append(new(lane), Batch{ExpectedNextLSN: 1})
	if sent := s.flush(); sent != 2 {
		t.Errorf("%d more were sent", sent)
	}
}

func TestOnlyAnUnknownEndLeavesDoubt(t *testing.T) {
	var s script
	s.append(new(lane), Batch{})
	redirect := refusal(ErrNotLeader, "")
	var resent []bool
	for _, end := range []*Error{redirect, sessionLost(""), redirect, redirect} {
		s.flush()
		resent = append(resent, s.sent[len(s.sent)-1].Resent)
		s.requeue(end, false)
	}
	if !slices.Equal(resent, []bool{false, false, true, true}) {
		t.Errorf("the attempts had Resent %v", resent)
	}
}

func TestAWritersLaterBatchesShareItsOutcome(t *testing.T) {
	for _, outcome := range []Outcome{ErrNotWritten, ErrOutcomeUnknown} {
		var s script
		w := &lane{writer: true, repeatable: true}
		first, other, inFlight := s.append(w, Batch{}), s.append(new(lane), Batch{}), s.append(w, Batch{})
		s.flush()
		unsent := s.append(w, Batch{})
		s.answer(&answer{failure: &Error{Reason: ErrSequenceExpired, Outcome: outcome}})
		wantError(t, first.answer.failure.orNil(), ErrSequenceExpired, outcome)
		wantError(t, inFlight.answer.failure.orNil(), ErrAborted, outcome)
		wantError(t, unsent.answer.failure.orNil(), ErrAborted, ErrNotWritten)
		if s.flush() != 0 || other.done.Load() || inFlight.AfterBatch != first.Number {
			t.Errorf("the batches were %+v", s.sent)
		}
	}
}
