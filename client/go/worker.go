package firmlog

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	pb "firmlog.dev/firmlog/firmlogpb"
)

// A message costs far more than a quick handler. So while more records are ready,
// a settlement waits this long for theirs.
const settlementLinger = 250 * time.Microsecond

// Ends a loop that has succeeded. Only a handler that still runs gets to see it.
var queueEmptied = refusal(ErrLeaseLost, "another worker has finished the record")

type leaseState int8

const (
	leaseReady leaseState = iota
	leaseRunning
	leaseWaiting // Its settlement is yet to be sent on this call.
	leaseSent
	leaseForgotten
)

type lease struct {
	Delivery
	token      uint64
	state      leaseState
	cancel     context.CancelCauseFunc // Its handler's.
	settlement settlement
}

// A worker is one [Log.Work]. It holds the rules in docs/writing-a-client.md for
// leases; work_call.go has those for calls. Besides the goroutines that run
// handlers, it has one that connects and receives, and one that sends what they do not.
type worker struct {
	connector *connector
	caller    context.Context
	handle    func(context.Context, Delivery) ([]Output, error)
	capacity  uint64
	handlers  int
	// Done once the loop is over, with its result as the cause.
	life context.Context
	end  context.CancelCauseFunc
	// These three wake the sender.
	news    chan struct{}
	linger  *time.Timer
	renewal *time.Ticker
	// Runs until the first answer, and while a stop waits only for the daemon.
	patience *time.Timer

	mu       sync.Mutex
	arrived  sync.Cond
	identity *pb.Worker
	held     map[uint64]*lease // By token.
	// In order of delivery. The first `started` have been taken.
	ready       []*lease
	started     int
	running     int
	runningLost int
	waiting     []*lease
	lingerUntil instant // 0 unless linger is set.
	spare       []*lease
	leaseMillis uint64
	stopping    bool
	failure     *Error // The first refusal that was a reason to stop.

	call     *workCall // Nil while there is none.
	obstacle *Error    // Why no call has been answered since the last one.
}

func (w *worker) run() *Error {
	bound, unbind := w.connector.bind(context.WithoutCancel(w.caller))
	defer unbind()
	w.life, w.end = context.WithCancelCause(bound)
	w.arrived.L, w.held, w.news = &w.mu, map[uint64]*lease{}, make(chan struct{}, 1)
	w.linger, w.renewal = time.NewTimer(time.Duration(never)), time.NewTicker(time.Duration(never))
	w.patience = time.AfterFunc(w.connector.options.Timeout, w.locking(w.giveUp))
	defer context.AfterFunc(w.caller, w.locking(w.stop))()

	var others sync.WaitGroup
	start := func(task func()) {
		others.Add(1)
		go func() {
			defer others.Done()
			task()
		}()
	}
	start(w.makeCalls)
	start(w.sendNews)
	for range w.handlers - 1 {
		start(w.runHandlers)
	}
	w.runHandlers()
	others.Wait()

	w.mu.Lock()
	defer w.mu.Unlock()
	result, ours := context.Cause(w.life).(*Error)
	if !ours {
		return w.withDoubt(clientClosed())
	} else if result == queueEmptied {
		return nil
	}
	return result
}

func (w *worker) locking(step func()) func() {
	return func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		step()
	}
}

func (w *worker) runHandlers() {
	defer w.end(refusal(ErrCancelled, "a handler did not return"))
	// One context serves until a lease is lost, since making one costs more than all else here.
	ctx, cancel := context.WithCancelCause(w.life)
	w.mu.Lock()
	for l := w.next(); l != nil; l = w.next() {
		if ctx.Err() != nil {
			ctx, cancel = context.WithCancelCause(w.life)
		}
		l.state, l.cancel = leaseRunning, cancel
		w.running++
		w.mu.Unlock()
		s := settlementOf(w.handle(ctx, l.Delivery))
		w.mu.Lock()
		w.running--
		if l.state == leaseRunning {
			w.settle(l, s)
		} else if l.state == leaseForgotten {
			w.runningLost--
		}
		w.sendOrLinger()
	}
	w.mu.Unlock()
	cancel(nil)
}

// The methods from here on need mu.

// isStuck says that every handler has outlived its lease. A record that waited
// for one would use up its attempts.
func (w *worker) isStuck() bool { return w.runningLost == w.handlers }

// next waits for a record to start. It returns nil once the loop is over.
func (w *worker) next() *lease {
	for ; w.life.Err() == nil; w.arrived.Wait() {
		if w.started == len(w.ready) {
			continue
		}
		// Its AfterFunc may be yet to run.
		if w.caller.Err() != nil {
			w.stop()
			continue
		}
		w.started++
		return w.ready[w.started-1]
	}
	return nil
}

func (w *worker) settle(l *lease, s settlement) {
	l.Record = Record{LSN: l.LSN} // Lets go of its bytes.
	l.state, l.settlement = leaseWaiting, s
	w.waiting = append(w.waiting, l)
}

// sendOrLinger follows a handler's end.
func (w *worker) sendOrLinger() {
	switch {
	case w.stopping:
		w.windDown()
	case w.started == len(w.ready):
		w.send()
	case w.lingerUntil == 0:
		w.lingerUntil = now().add(settlementLinger)
		w.linger.Reset(settlementLinger)
	case now() > w.lingerUntil: // A timer can be a millisecond late.
		w.send()
	}
}

// accept takes a response. It returns a refusal that is of the call, if there is one.
func (w *worker) accept(r *workResponse) (ofCall *Error) {
	before := len(w.held)
	for _, token := range r.settled {
		if l := w.held[token]; l != nil && l.state == leaseSent {
			delete(w.held, token)
			l.settlement = settlement{}
			w.spare = append(w.spare, l)
		}
	}
	for _, refused := range r.refused {
		if err := errorFromProto(refused.Error); err.failsSession() {
			ofCall = err
		} else if l := w.held[refused.Token]; l != nil {
			w.refuse(l, err)
		}
	}
	progressed := len(w.held) < before
	w.ready, w.started = slices.Delete(w.ready, 0, w.started), 0
	// After our side is closed, the daemon releases them by itself.
	for i := 0; i < len(r.deliveries) && !w.call.closed; i++ {
		w.hold(&r.deliveries[i])
	}
	if w.isStuck() {
		w.releaseReady()
		w.wakeSender()
	}
	if w.stopping && progressed {
		w.windDown()
	}
	return ofCall
}

func (w *worker) hold(d *delivery) {
	var l *lease
	if last := len(w.spare) - 1; last >= 0 {
		l, w.spare = w.spare[last], w.spare[:last]
	} else {
		l = new(lease)
	}
	l.Delivery, l.token, l.state = d.Delivery, d.token, leaseReady
	w.held[l.token] = l
	if w.stopping {
		w.settle(l, released)
		w.wakeSender()
	} else {
		w.ready = append(w.ready, l)
		w.arrived.Signal()
	}
}

func (w *worker) refuse(l *lease, err *Error) {
	badOutputs := err.Reason == ErrTooLarge || err.Reason == ErrInvalidArgument || err.Reason == ErrConflict
	switch {
	case err.Reason == ErrLeaseLost:
		w.forget(l, err)
	case l.state == leaseSent && l.settlement.commit != nil && badOutputs:
		w.settle(l, failedAttempt(err))
		w.wakeSender()
	default:
		if l.state == leaseSent && l.settlement.verdict != released.verdict {
			w.settle(l, released)
		} else if l.state == leaseSent {
			w.forget(l, err) // Even a release fails, so the lease has to run out.
		}
		w.failure = cmp.Or(w.failure, err)
		w.stop()
	}
}

func (w *worker) forget(l *lease, cause *Error) {
	delete(w.held, l.token)
	same := func(other *lease) bool { return other == l }
	switch l.state {
	case leaseReady:
		w.ready, w.started = slices.DeleteFunc(w.ready[w.started:], same), 0
	case leaseRunning:
		w.runningLost++
		l.cancel(cause)
	case leaseWaiting:
		w.waiting = slices.DeleteFunc(w.waiting, same)
	}
	l.state = leaseForgotten
}

func (w *worker) releaseReady() {
	for _, l := range w.ready[w.started:] {
		w.settle(l, released)
	}
	w.ready, w.started = nil, 0
}

// stop begins a graceful stop, and may be called again.
func (w *worker) stop() {
	w.releaseReady()
	w.stopping = true
	w.windDown()
}

// windDown follows each step of a graceful stop.
func (w *worker) windDown() {
	if w.call == nil && len(w.held) == 0 {
		w.end(w.whyStopped())
	} else if w.running == 0 && w.life.Err() == nil {
		w.patience.Reset(w.connector.options.Timeout)
	}
	w.wakeSender()
}

func (w *worker) whyStopped() *Error { return cmp.Or(w.failure, gaveUp(w.caller, w.obstacle)) }

func (w *worker) giveUp() {
	if w.stopping && len(w.held) == 0 {
		w.end(w.whyStopped())
	} else {
		w.end(cmp.Or(w.failure, w.withDoubt(timedOut(w.obstacle))))
	}
}

// withDoubt gives the loop's failure an outcome: unknown if a settlement is unanswered.
func (w *worker) withDoubt(err *Error) *Error {
	for _, l := range w.held {
		if l.state == leaseWaiting || l.state == leaseSent {
			return err.withOutcome(ErrOutcomeUnknown)
		}
	}
	return err.withOutcome(ErrNotWritten)
}
