package firmlog

import (
	"context"
	"math"
	"time"
)

// An instant is a reading of the monotonic clock. It costs half as much to take
// as a time.Time, which shows on the ring.
type instant time.Duration

const never = instant(math.MaxInt64)

var epoch = time.Now()

func now() instant { return instant(time.Since(epoch)) }

// A stamp is a moment by both clocks: the monotonic one stops while the host sleeps.
type stamp struct {
	instant
	wall time.Time // Up to a second older, and so read seldom.
}

// next returns the present moment.
func (s *stamp) next() stamp {
	at := now()
	if s.wall.IsZero() || at > s.instant.add(time.Second) {
		*s = stamp{at, time.Now().Round(0)}
	}
	return stamp{at, s.wall}
}

func (t instant) add(d time.Duration) instant {
	if d > 0 && t > never-instant(d) {
		return never
	}
	return t + instant(d)
}

func (t instant) time() time.Time { return epoch.Add(time.Duration(t)) }

// A backoff gives the pauses between attempts: none, then 10 ms, doubling up to a limit.
type backoff struct{ next time.Duration }

// pause reports whether the context is still live afterwards.
func (b *backoff) pause(ctx context.Context, limit time.Duration) bool {
	b.next = min(b.next, limit)
	select {
	case <-time.After(b.next):
	case <-ctx.Done():
	}
	b.next = max(2*b.next, 10*time.Millisecond)
	return ctx.Err() == nil
}

// expired is ctx.Err() != nil, without the lag of the context's timer.
func expired(ctx context.Context) bool { return ctx.Err() != nil || pastDeadline(ctx) }

func pastDeadline(ctx context.Context) bool {
	deadline, ok := ctx.Deadline()
	return ok && time.Until(deadline) <= 0
}

// unixNanos saturates where time.Time.UnixNano is undefined.
func unixNanos(t time.Time) int64 { return int64(t.Sub(time.Unix(0, 0))) }
