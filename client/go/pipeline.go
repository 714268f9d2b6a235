package firmlog

import (
	"context"
	"sync"
	"time"

	pb "firmlog.dev/firmlog/firmlogpb"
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
	closing bool // New appends are refused.

	session    session // Nil while there is none.
	connecting bool
	// Why the latest session ended, or the next could not be opened.
	failure              *Error
	pace                 backoff
	answersWhenConnected uint64

	expiry   *time.Timer
	expiryAt instant
}

func newPipeline(c *connector) *pipeline {
	p := &pipeline{connector: c, lanes: map[string]*lane{}, expiryAt: never}
	p.queue.nextDeadline = never
	p.expiry = time.AfterFunc(time.Duration(never), p.expire)
	return p
}

// append appends to a writer's lane or, if that is nil, independently to the log.
func (p *pipeline) append(ctx context.Context, writer *lane, log *Log, batch Batch) (Result, error) {
	c := call{Batch: batch}
	pending, err := p.lockAndAccept(ctx, writer, log, &c)
	if err != nil {
		p.mu.Unlock()
		return Result{}, err
	}
	b := pending.batch
	if p.session != nil {
		p.session.drive(ctx, b)
	}
	if !b.done.Load() {
		done := b.whenDone()
		p.mu.Unlock()
		if err := p.await(ctx, b, done); err != nil {
			return Result{}, err
		}
		if b.calls > 1 {
			return pending.answer()
		}
		p.mu.Lock()
	}
	result, failure := pending.answer()
	// A batch that failed may still be in flight.
	if b.calls == 1 && failure == nil {
		p.queue.recycle(b)
	}
	p.mu.Unlock()
	return result, failure
}

// await returns nil once the batch is done, or else the error of a caller who gave up.
func (p *pipeline) await(ctx context.Context, b *batch, done <-chan struct{}) *Error {
	if ctx.Done() == nil {
		// Cheaper than a select.
		<-done
		return nil
	}
	select {
	case <-done:
		return nil
	case <-ctx.Done():
	}
	if deadline, ok := ctx.Deadline(); ok && time.Until(deadline) <= 0 {
		// The batch is about to expire, with a more exact outcome.
		<-done
		return nil
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if b.done.Load() {
		return nil
	}
	defer p.advance()
	return p.queue.abandon(b, gaveUp(ctx, p.obstacle()))
}

func (p *pipeline) appendAsync(ctx context.Context, writer *lane, log *Log, batch Batch) Pending {
	c := call{Batch: batch, async: true}
	pending, err := p.lockAndAccept(ctx, writer, log, &c)
	defer p.mu.Unlock()
	if err != nil {
		return failedPending(err)
	}
	if p.session != nil {
		p.session.send()
	}
	return pending
}

// wait returns nil once an asynchronous call's batch is done.
func (p *pipeline) wait(ctx context.Context, b *batch) *Error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.session != nil {
		p.session.drive(ctx, b)
	}
	if b.done.Load() || p.awaitBatch(ctx, b) || b.done.Load() {
		return nil
	}
	return gaveUp(ctx, p.obstacle()).withOutcome(ErrOutcomeUnknown)
}

// lockAndAccept returns with mu held, whether or not it fails.
func (p *pipeline) lockAndAccept(ctx context.Context, writer *lane, log *Log, c *call) (Pending, *Error) {
	if deadline, ok := ctx.Deadline(); ok {
		c.deadline = now().add(time.Until(deadline))
	} else {
		c.deadline = now().add(p.connector.options.Timeout)
	}
	var err *Error
	if c.size, err = checkRecords(c.Records); err == nil && ctx.Err() != nil {
		err = gaveUp(ctx, nil)
	}

	p.mu.Lock()
	l := writer
	for err == nil {
		if writer == nil {
			l = p.knownLane(log)
		}
		switch {
		case p.closing:
			err = clientClosed()
		case l == nil:
			err = p.findLane(ctx, log, c.deadline)
		case l.failure != nil:
			err = l.aborted()
		case p.queue.pendingBytes > p.connector.options.MaxBufferedBytes:
			err = p.awaitRoom(ctx, c.deadline)
		default:
			b := p.queue.accept(l, c)
			if p.session == nil || c.deadline < p.expiryAt {
				p.arrange()
			}
			return Pending{p, b, uint32(b.count - len(c.Records)), uint32(len(c.Records))}, nil
		}
	}
	p.queue.reject(writer, c, err)
	return Pending{}, err
}

// The methods from here to connect need mu.

func (p *pipeline) knownLane(log *Log) *lane {
	if l := p.lanes[log.name]; l != nil && !l.stale && (log.id == 0 || log.id == l.logID) {
		return l
	}
	return nil
}

// findLane asks for the log's id, without mu, and makes its lane known.
func (p *pipeline) findLane(ctx context.Context, log *Log, deadline instant) *Error {
	p.mu.Unlock()
	ctx, cancel := context.WithDeadline(ctx, deadline.time())
	response, err := invokeOn(ctx, *log, reads, pb.LogServiceClient.DescribeLog,
		&pb.DescribeLogRequest{Log: log.name, LogId: log.id})
	cancel()
	p.mu.Lock()
	if err != nil {
		return err
	}
	if found := log.WithID(response.GetLog().GetId()); p.knownLane(&found) == nil {
		if len(p.lanes) == maxLanes {
			clear(p.lanes)
		}
		p.lanes[log.name] = newLane(log.name, found.id, &p.connector.options)
	}
	return nil
}

// awaitRoom waits, without mu, for the oldest batch.
func (p *pipeline) awaitRoom(ctx context.Context, deadline instant) *Error {
	ctx, cancel := context.WithDeadline(ctx, deadline.time())
	defer cancel()
	for oldest := range p.queue.unanswered() {
		if !p.awaitBatch(ctx, oldest) {
			return gaveUp(ctx, p.obstacle())
		}
		break
	}
	return nil
}

// awaitBatch waits without mu, and reports whether the batch is done.
func (p *pipeline) awaitBatch(ctx context.Context, b *batch) bool {
	done := b.whenDone()
	p.mu.Unlock()
	defer p.mu.Lock()
	select {
	case <-done:
		return true
	case <-ctx.Done():
		return false
	}
}

// awaitAll waits for the appends so far: a writer's or, if that is nil, all.
func (p *pipeline) awaitAll(ctx context.Context, writer *lane) *Error {
	for newest := p.queue.lastOrdinal; ; {
		var last *batch
		for b := range p.queue.unanswered() {
			if b.ordinal <= newest && (writer == nil || b.lane == writer) {
				last = b
			}
		}
		if last == nil {
			return nil
		}
		if !p.awaitBatch(ctx, last) {
			return gaveUp(ctx, p.obstacle()).withOutcome(ErrOutcomeUnknown)
		}
	}
}

// arrange sets the timer for the next deadline, and connects if there is need.
func (p *pipeline) arrange() {
	if p.connector.lifetime.Err() != nil {
		return
	}
	if next := p.queue.nextDeadline; next < p.expiryAt {
		p.expiryAt = next
		p.expiry.Reset(time.Duration(next - now()))
	}
	if p.session == nil && !p.connecting && p.queue.pending > 0 {
		p.connecting = true
		p.workers.Go(p.connect)
	}
}

// advance is for when batches have left the queue out of turn.
func (p *pipeline) advance() {
	p.arrange()
	if p.session != nil {
		p.session.send()
	}
}

// obstacle is what holds up the appends, as far as is known, or nil. A group's
// refusal stands until a new session has had a better answer.
func (p *pipeline) obstacle() *Error {
	if p.session != nil && (!p.failure.groupRefusal() || p.queue.answers != p.answersWhenConnected) {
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
	p.failure = blame(p.obstacle(), err)
	p.session = nil
	p.connector.route.leave(s.endpoint(), err)
	s.stop()
	p.queue.sessionEnded(err)
	if p.connector.route.final(err) {
		p.queue.failAll(err)
	}
	if p.queue.answers != p.answersWhenConnected {
		p.pace = backoff{}
	}
	p.arrange()
}

func (p *pipeline) startSession(s session) {
	// What expired meanwhile must not be sent.
	p.queue.expire(p.obstacle())
	p.session = s
	p.answersWhenConnected = p.queue.answers
	s.start()
	if p.connector.lifetime.Err() != nil {
		p.endSession(s, clientClosed())
	}
	p.advance()
}

// connect tries for a session while appends are waiting. It has pace to itself.
func (p *pipeline) connect() {
	for ctx, again := p.connector.lifetime, true; again; {
		var s session
		err := clientClosed()
		if p.pace.pause(ctx, p.connector.route.maxPause()) {
			s, err = p.openSession(ctx)
		}
		p.mu.Lock()
		if err != nil {
			if p.failure = err; err.permanent() {
				p.queue.failAll(err)
			}
		}
		again = err != nil && p.queue.pending > 0
		p.connecting = again
		if err == nil {
			p.startSession(s)
		}
		p.mu.Unlock()
	}
}

func (p *pipeline) openSession(ctx context.Context) (s session, err *Error) {
	err = p.connector.tryEndpoints(ctx, func(ctx context.Context, e endpoint) (err *Error) {
		if e.ring {
			s, err = openRingSession(ctx, p, e)
		} else {
			s, err = openGRPCSession(ctx, p, e)
		}
		return err
	})
	return s, err
}

func (p *pipeline) expire() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.expiryAt = never
	p.queue.expire(p.obstacle())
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
