package firmlog

import (
	"context"
	"time"
)

const (
	// If there are other endpoints, a daemon in use that has been quiet for the
	// period is asked for a sign of life, and has the limit to give it.
	watchPeriod  = 500 * time.Millisecond
	silenceLimit = 2 * time.Second
)

// watch cuts the link off if its daemon stops answering. gRPC's own pings are
// at least 10 s apart.
func (c *connector) watch(l *link) {
	for {
		select {
		case <-l.life.Done():
			return
		case <-time.After(watchPeriod):
		}
		heard := l.lastHeard.Load()
		if now() < instant(heard).add(watchPeriod/2) {
			continue
		}
		asked := now()
		ctx, cancel := context.WithTimeout(l.life, silenceLimit)
		failure := l.probe(ctx)
		cancel()
		// A broken link fails early, and its calls find out by themselves.
		if failure != nil && now() > asked.add(silenceLimit/2) && l.lastHeard.Load() == heard && l.life.Err() == nil {
			c.reroute(l, wentSilent())
			l.silent.Store(true)
			l.close()
		}
	}
}

func wentSilent() *Error {
	return &Error{Reason: ErrUnavailable, Outcome: ErrOutcomeUnknown, Message: "the daemon stopped answering"}
}

// explain converts the failure of a call on the link.
func (l *link) explain(err error) *Error {
	failure := errorFromGRPC(err)
	if failure.connectionLost() && l.silent.Load() {
		return wentSilent()
	}
	return failure
}
