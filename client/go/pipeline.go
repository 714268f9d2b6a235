package firmlog

import (
	"cmp"
	"context"
	"crypto/rand"
	"slices"
	"sync"
	"time"
)

const maxLanes = 16384

// A session carries batches to the daemon and answers back, from start until it
// calls pipeline.endSession. Its methods need the pipeline's mutex.
type session interface {
	start()
	endpoint() endpoint
	// send sees to it that queued batches go out as soon as there is room, and
	// that their answers are taken with no further call.
	send()
	// drive is send for a caller that is waiting for b. It may poll for a while,
	// and let go of the mutex as it does.
	drive(ctx context.Context, b *batch)
	// stop ends a session that was started. It touches the queue no more.
	stop()
}

// A pipeline shares one append session between goroutines, and replaces it when
// it is lost. It is safe for concurrent use.
type pipeline struct {
	connector *connector
	workers   sync.WaitGroup

	mu      sync.Mutex
	queue   queue
	lanes   map[string]*lane
	commits lane
	expiry  *time.Timer // Fires by the queue's next deadline.
	closing bool        // New appends are refused.

	session    session // Nil while there is none.
	connecting bool
	// Why the latest session ended, or the next could not be opened.
	failure *Error
	pace    backoff
}

func newPipeline(c *connector) *pipeline {
	p := &pipeline{connector: c, lanes: map[string]*lane{}, queue: queue{nextDeadline: never}}
	rand.Read(p.queue.clientID[:])
	p.expiry = time.AfterFunc(time.Duration(never), func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.advance()
	})
	return p
}

// append makes a blocking call in a lane or, if that is nil, in the log's.
func (p *pipeline) append(ctx context.Context, l *lane, log *Log, c *call) answer {
	pending := p.lockAndAccept(ctx, l, log, c)
	defer p.mu.Unlock()
	b := pending.batch
	if err := p.drive(ctx, b); err != nil && !b.done.Load() {
		if !pastDeadline(ctx) {
			defer p.advance()
			return answer{failure: p.queue.abandon(b, err)}
		}
		// The batch is about to expire, with a more exact outcome.
		p.await(context.Background(), b)
	}
	// A batch that failed may still be in flight.
	if b.calls == 1 && b.answer.failure == nil {
		p.queue.spare = b
	}
	return pending.answer()
}

func (p *pipeline) appendAsync(ctx context.Context, l *lane, log *Log, batch Batch) Pending {
	pending := p.lockAndAccept(ctx, l, log, &call{Batch: batch, async: true})
	defer p.mu.Unlock()
	if p.session != nil {
		p.session.send()
	}
	return pending
}

// lockAndAccept returns with mu held. A call that it refuses is done at once.
func (p *pipeline) lockAndAccept(ctx context.Context, l *lane, log *Log, c *call) Pending {
	timeout := p.connector.options.Timeout
	if deadline, ok := ctx.Deadline(); ok {
		timeout = time.Until(deadline)
	}
	c.deadline = now().add(timeout)
	var err *Error
	if c.commit == nil {
		c.size, err = checkRecords(c.Records)
	}
	p.mu.Lock()
	if l = cmp.Or(l, p.lanes[log.name]); l == nil {
		if len(p.lanes) == maxLanes {
			clear(p.lanes)
		}
		l = new(lane)
		if err = cmp.Or(err, checkName("log", log.name)); err == nil {
			p.lanes[log.name] = l
		}
	}
	for q := &p.queue; err == nil; {
		switch {
		case ctx.Err() != nil:
			err = gaveUp(ctx, nil)
		case p.closing:
			err = clientClosed()
		case l.failure != nil:
			err = l.aborted()
		case q.pendingBytes > p.connector.options.MaxBufferedBytes:
			oldest := slices.IndexFunc(q.batches, func(b *batch) bool { return !b.done.Load() })
			limited, cancel := context.WithDeadline(ctx, c.deadline.time())
			err = p.await(limited, q.batches[oldest])
			cancel()
		default:
			b := q.accept(l, log, c)
			if p.session == nil || c.deadline < q.nextDeadline {
				q.nextDeadline = min(q.nextDeadline, c.deadline)
				p.advance()
			}
			return Pending{p, b, uint32(b.count - len(c.Records)), uint32(len(c.Records))}
		}
	}
	return Pending{batch: p.queue.reject(l, c, err)}
}

// The methods from here to connect need mu.

// drive is await for a caller of the batch.
func (p *pipeline) drive(ctx context.Context, b *batch) *Error {
	if p.session != nil && !b.done.Load() {
		p.session.drive(ctx, b)
	}
	return p.await(ctx, b)
}

// await lets go of mu until the batch is done, or else the context.
func (p *pipeline) await(ctx context.Context, b *batch) *Error {
	if b.done.Load() {
		return nil
	}
	done := b.whenDone()
	p.mu.Unlock()
	select {
	case <-done:
		p.mu.Lock()
		return nil
	case <-ctx.Done():
		p.mu.Lock()
		return gaveUp(ctx, p.obstacle())
	}
}

// awaitAll waits for the appends so far: a writer's or, if that is nil, all.
func (p *pipeline) awaitAll(ctx context.Context, writer *lane) *Error {
	for newest := p.queue.lastNumber; ; {
		at := slices.IndexFunc(p.queue.batches, func(b *batch) bool {
			return !b.done.Load() && (writer == nil || b.lane == writer)
		})
		if at < 0 || p.queue.batches[at].Number > newest {
			return nil
		}
		if err := p.await(ctx, p.queue.batches[at]); err != nil {
			return err.withOutcome(ErrOutcomeUnknown)
		}
	}
}

// advance fails what has expired, sets the timer, and sends or connects.
func (p *pipeline) advance() {
	if p.connector.lifetime.Err() != nil {
		return
	}
	if at := now(); at >= p.queue.nextDeadline {
		p.queue.sweep(timedOut(p.obstacle()), func(b *batch) bool { return b.deadline <= at })
	}
	p.expiry.Reset(time.Duration(p.queue.nextDeadline - now()))
	if p.session != nil {
		p.session.send()
	} else if !p.connecting && len(p.queue.batches) > 0 {
		p.connecting = true
		p.workers.Add(1)
		go p.connect()
	}
}

// obstacle is what holds up the appends, as far as is known, or nil. A group's
// refusal stands until a new session has had a better answer.
func (p *pipeline) obstacle() *Error {
	if p.session != nil && (!p.failure.groupRefusal() || p.queue.answered) {
		return nil
	}
	return p.failure
}

// endSession does nothing if the session has ended already. The error says
// whether its unanswered batches may have been stored.
func (p *pipeline) endSession(s session, err *Error) {
	if p.session != s {
		return
	}
	if err.tooOld() {
		err = refusal(ErrInvalidArgument, "the daemon is too old for this client: upgrade it first")
	}
	p.failure, p.session = blame(p.obstacle(), err), nil
	p.connector.route.leave(s.endpoint(), err)
	s.stop()
	p.queue.requeue(err, p.connector.options.AtMostOnce)
	if p.connector.route.final(err) {
		p.queue.failAll(err)
	}
	if p.queue.answered {
		p.pace = backoff{}
	}
	p.advance()
}

func (p *pipeline) startSession(s session) {
	p.session, p.queue.answered = s, false
	s.start()
	if p.connector.lifetime.Err() != nil {
		p.endSession(s, clientClosed())
	}
	p.advance()
}

// connect makes one round of the endpoints. It has pace to itself.
func (p *pipeline) connect() {
	defer p.workers.Done()
	var s session
	err := clientClosed()
	if ctx := p.connector.lifetime; p.pace.pause(ctx, p.connector.route.maxPause()) {
		err = p.connector.tryEndpoints(ctx, func(ctx context.Context, e endpoint) (err *Error) {
			if e.ring {
				s, err = openRingSession(ctx, p, e)
			} else {
				s, err = openGRPCSession(ctx, p, e)
			}
			return err
		})
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.connecting = false; err == nil {
		p.startSession(s)
		return
	}
	if p.failure = err; err.permanent() {
		p.queue.failAll(err)
	}
	p.advance()
}

func (p *pipeline) flush(ctx context.Context) (err *Error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if err = p.awaitAll(ctx, nil); err == nil {
		err, p.queue.asyncFailure = p.queue.asyncFailure, nil
	}
	return err
}

// close flushes until the context is done, and cancels the rest.
func (p *pipeline) close(ctx context.Context) (err *Error) {
	p.mu.Lock()
	p.closing = true
	if p.awaitAll(ctx, nil) != nil {
		p.queue.failAll(clientClosed())
	}
	p.connector.close()
	p.expiry.Stop()
	if p.session != nil {
		p.endSession(p.session, clientClosed())
	}
	err, p.queue.asyncFailure = p.queue.asyncFailure, nil
	p.mu.Unlock()
	p.workers.Wait()
	return err
}
