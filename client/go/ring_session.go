package firmlog

import (
	"context"
	"errors"
	"net"
	"runtime"
	"time"

	"firmlog.dev/firmlog/internal/ring"
)

const (
	// A few microseconds of polling: enough for an answer from persistent memory.
	briefPolls = 8192
	// A yield this slow lost a whole time slice to unrelated work. A sleeper
	// would have been let back in at once, so stop yielding for a while.
	slowYield = time.Millisecond
	yieldRest = 20 * time.Millisecond
)

// A ringSession appends through shared memory.
//
// Callers do the work. Each submits its own batch, and one of those who wait
// polls for all, so a lone caller never meets another goroutine. Whoever leaves
// batches unattended asks the daemon to wake the listener, which otherwise only
// watches for the daemon's end.
type ringSession struct {
	p     *pipeline
	ring  *ring.Ring
	place endpoint
	// Tells of a silent daemon. Nil if there is nowhere else to go.
	link *link

	polling bool // A caller is using the mapping without the mutex.
	// The listener will run after the next answer, if not before.
	wakeRequested bool
	restUntil     instant // The poller's own.
}

func openRingSession(ctx context.Context, p *pipeline, e endpoint) (session, *Error) {
	s := &ringSession{p: p, place: e}
	var failure *Error
	if p.connector.route.hasChoice() {
		if s.link, failure = p.connector.linkTo(ctx, e, freshLink); failure != nil {
			return nil, failure
		}
	}
	if s.ring, failure = attachRing(ctx, e); failure != nil {
		if s.link != nil {
			s.link.release()
		}
		return nil, failure
	}
	return s, nil
}

func attachRing(ctx context.Context, e endpoint) (*ring.Ring, *Error) {
	socket, path, failure := e.dial(ctx)
	if failure != nil {
		return nil, failure
	}
	attached, err := ring.Attach(ctx, socket.(*net.UnixConn))
	var refused *ring.Refusal
	if errors.As(err, &refused) {
		return nil, refusal(Reason(refused.Reason), "%s", refused.Message)
	} else if err != nil {
		return nil, unreachable(path, err)
	}
	return attached, nil
}

func (s *ringSession) live() bool { return s.p.session == session(s) }

func (s *ringSession) endpoint() endpoint { return s.place }

func (s *ringSession) start() {
	s.p.workers.Add(1)
	go s.listen()
}

func (s *ringSession) stop() {
	s.ring.Disconnect()
	if !s.polling {
		s.ring.Unmap()
	}
}

func (s *ringSession) listen() {
	defer s.p.workers.Done()
	if s.link != nil {
		defer s.link.release()
		stop := context.AfterFunc(s.link.life, func() {
			s.p.mu.Lock()
			defer s.p.mu.Unlock()
			s.p.endSession(s, wentSilent())
		})
		defer stop()
	}
	scratch := make([]byte, 64)
	for live := true; live; {
		err := s.ring.Sleep(scratch)
		s.p.mu.Lock()
		s.wakeRequested = false
		if s.live() && err == nil {
			s.send()
		} else if s.live() {
			// The answers that it did publish are true.
			s.reap()
			s.p.endSession(s, sessionLost("it closed the ring"))
		}
		live = s.live()
		s.p.mu.Unlock()
	}
}

func sessionLost(cause string) *Error {
	return &Error{Reason: ErrUnavailable, Outcome: ErrOutcomeUnknown, Message: "the session with the daemon ended: " + cause}
}

// reap takes the answers that have come, and reports whether the session lives.
func (s *ringSession) reap() bool {
	for s.ring.InFlight() > 0 {
		c := s.ring.Peek()
		if c == nil {
			break
		}
		var a answer
		if c.Failed() {
			a.failure = &Error{
				Reason: Reason(c.Reason), Outcome: outcomeOf(int32(c.Outcome)),
				Message: c.Message(), Actual: c.Actual, ActualEnd: c.ActualEnd, Leader: c.Leader(),
			}
		} else {
			a.result = ringResult(&c.Stored, c.Duplicate())
			if parts := s.ring.Parts(); len(parts) > 0 {
				a.parts = make([]Result, len(parts))
				for i := range parts {
					a.parts[i] = ringResult(&parts[i], c.Duplicate())
				}
			}
		}
		s.ring.Pop()
		if err := s.p.queue.answer(&a); err != nil {
			s.p.endSession(s, err)
			return false
		}
	}
	return true
}

func ringResult(s *ring.Stored, duplicate bool) Result {
	return Result{s.FirstLSN, s.LastLSN, time.Unix(0, s.UnixNanos), s.LogID, duplicate}
}

func (s *ringSession) send() {
	for s.reap() {
		s.p.queue.send(s.ring.Submit)
		if s.polling || s.wakeRequested || s.ring.InFlight() == 0 {
			return
		}
		s.wakeRequested = true
		s.ring.RequestWake()
	}
}

func (s *ringSession) drive(ctx context.Context, b *batch) {
	if s.polling || s.p.connector.options.Spin < 0 {
		s.send()
		return
	}
	s.p.queue.send(s.ring.Submit)
	var until instant
	for answered := true; answered && !b.done.Load(); {
		watch := s.ring.WatchNext()
		s.polling = true
		s.p.mu.Unlock()
		answered = watch.Poll(briefPolls) || s.pollOn(ctx, b, watch, &until)
		s.p.mu.Lock()
		s.polling = false
		if !s.live() {
			s.ring.Unmap()
			return
		}
		if !s.reap() {
			return
		}
		s.p.queue.send(s.ring.Submit)
	}
	if s.ring.InFlight() > 0 {
		s.send()
	}
}

// pollOn polls, giving way to other goroutines and threads, and reports whether
// the answer came. The caller's first call sets until.
func (s *ringSession) pollOn(ctx context.Context, b *batch, watch ring.Watch, until *instant) bool {
	at := now()
	if *until == 0 {
		*until = at.add(s.p.connector.options.Spin)
	}
	for at < *until && at >= s.restUntil && ctx.Err() == nil && !b.done.Load() {
		before := at
		runtime.Gosched()
		ring.YieldCore()
		if at = now(); at > before.add(slowYield) {
			s.restUntil = at.add(yieldRest)
		}
		if watch.Poll(1) {
			return true
		}
	}
	return false
}
