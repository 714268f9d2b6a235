package firmlog

import (
	"context"
	"io"
	"slices"
	"time"

	"google.golang.org/grpc"
)

// A workCall is the sending half of one Work call. The worker's mutex guards it.
type workCall struct {
	stream grpc.ClientStream
	// While sending, it and the stream belong to one goroutine, which does not hold the mutex.
	message []byte
	sending bool
	// What the daemon has been told.
	introduced, closed bool
	capacity           uint64
	renewalDue         bool
}

// makeCalls keeps a call open until the loop is over.
func (w *worker) makeCalls() {
	defer w.locking(func() {
		w.patience.Stop()
		w.arrived.Broadcast()
	})()
	// Within the first call's limit, each endpoint gets its share of the time.
	connecting, cancel := context.WithTimeout(w.life, w.connector.options.Timeout)
	defer cancel()
	for pace := new(backoff); w.life.Err() == nil; pace.pause(w.life, w.connector.route.maxPause()) {
		if expired(connecting) {
			connecting = w.life
		}
		l, err := w.connector.getLink(connecting, anySilence)
		again, answered := err != nil && !err.permanent(), false
		if err == nil {
			answered, err = w.makeCall(l)
			again = err != nil && w.life.Err() == nil && w.connector.reroute(l, err)
			l.release()
		}
		if answered {
			connecting, pace.next = w.life, 10*time.Millisecond
		}
		w.mu.Lock()
		w.callEnded(err, again)
		w.mu.Unlock()
	}
}

// makeCall receives until the call ends, which is with no error if its work is done.
func (w *worker) makeCall(l *link) (answered bool, failure *Error) {
	ctx, cancel := context.WithCancel(w.life)
	defer cancel()
	stream, err := l.Work(ctx, grpc.ForceCodecV2(workCodec{}))
	if err != nil {
		return false, l.explain(err)
	}
	w.mu.Lock()
	w.call = &workCall{stream: stream}
	w.mu.Unlock()
	w.wakeSender()
	for response := new(workResponse); failure == nil; answered = true {
		if err := stream.RecvMsg(response); err == io.EOF {
			return answered, nil
		} else if err != nil {
			return answered, l.explain(err)
		}
		l.heard()
		w.mu.Lock()
		w.learn(response)
		failure = w.accept(response)
		w.mu.Unlock()
	}
	return true, failure
}

// sendNews sends what no handler's goroutine does. The receiver may not: a send can block.
func (w *worker) sendNews() {
	defer w.renewal.Stop()
	defer w.linger.Stop()
	for {
		renew := false
		select {
		case <-w.life.Done():
			return
		case <-w.news:
		case <-w.linger.C:
		case <-w.renewal.C:
			renew = true
		}
		w.mu.Lock()
		if renew && w.call != nil {
			w.call.renewalDue = true
		}
		w.send()
		w.mu.Unlock()
	}
}

func (w *worker) wakeSender() {
	select {
	case w.news <- struct{}{}:
	default:
	}
}

// The methods from here on need mu.

// learn takes what a response says of the queue.
func (w *worker) learn(r *workResponse) {
	if r.queueID != 0 {
		w.identity.LogId, w.identity.QueueId, w.obstacle = r.logID, r.queueID, nil
		if !w.stopping || w.running > 0 {
			w.patience.Stop()
		}
	}
	if r.leaseMillis != 0 && r.leaseMillis != w.leaseMillis {
		w.leaseMillis = r.leaseMillis
		w.renewal.Reset(durationOfMillis(r.leaseMillis) / 3)
		// The leases in hand may still have the old, shorter period.
		w.call.renewalDue = len(w.held) > 0
		w.wakeSender()
	}
}

func (w *worker) callEnded(err *Error, again bool) {
	w.call = nil
	switch {
	case err == nil && w.identity.UntilEmpty && !w.stopping:
		w.end(queueEmptied)
	case err == nil && w.stopping, again && w.stopping && len(w.held) == 0:
		w.end(w.whyStopped())
	case err != nil && !again:
		w.end(w.withDoubt(err))
	case err != nil:
		w.obstacle = blame(w.obstacle, err)
	}
	for _, l := range w.held {
		if l.state == leaseSent {
			w.settle(l, l.settlement)
		}
	}
}

// send sends one message, if there is anything to say. It lets go of mu meanwhile.
func (w *worker) send() {
	c := w.call
	if c == nil || c.sending || c.closed || w.life.Err() != nil {
		return
	}
	w.compose(c)
	if c.closed = len(c.message) == 0 && w.stopping && len(w.held) == 0; c.closed {
		c.stream.CloseSend()
	}
	if len(c.message) == 0 {
		return
	}
	c.sending = true
	w.mu.Unlock()
	err := c.stream.SendMsg(&c.message)
	w.mu.Lock()
	// Nothing follows a failure, which the receiver sees too.
	c.sending = err != nil
	if len(w.waiting) > 0 || c.renewalDue || w.stopping {
		w.wakeSender()
	}
}

// compose makes the call's next message, which may be empty.
func (w *worker) compose(c *workCall) {
	out := c.message[:0]
	if !c.introduced {
		out, c.introduced, c.renewalDue = encodeWorker(out, w.identity), true, true
	}
	capacity := w.capacity
	if w.stopping || w.isStuck() {
		capacity = 0
	}
	if capacity != c.capacity {
		c.capacity = capacity
		out = appendOptional(out, workCapacity, &c.capacity)
	}
	taken := 0
	for _, l := range w.waiting {
		if taken > 0 && len(out)+len(l.settlement.commit) > maxMessageBytes {
			break
		}
		out, l.state = encodeSettlement(out, l), leaseSent
		taken++
	}
	w.waiting = slices.Delete(w.waiting, 0, taken)
	if w.lingerUntil != 0 {
		w.lingerUntil = 0
		w.linger.Stop()
	}
	if c.renewalDue {
		for _, l := range w.held {
			if l.state != leaseSent {
				out = encodeHeld(out, l)
			}
		}
	}
	c.message, c.renewalDue = out, false
}
