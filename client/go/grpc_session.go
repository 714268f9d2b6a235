package firmlog

import (
	"context"
	"runtime"
	"time"

	"google.golang.org/grpc"

	"firmlog.dev/firmlog/internal/ring"
)

const (
	// Batches join a message up to these, far below gRPC's 4 MiB.
	maxMessageBytes   = 512 << 10
	maxMessageBatches = 1024
	// A message costs far more than a record. With few small ones unanswered,
	// concurrent calls merge while they wait for their turn.
	smallMessageBytes = 64 << 10
	maxSmallMessages  = 2
	maxGatherYields   = 8
	// Blocking callers that have split into two crowds pay for two messages and
	// barriers. So calls that come this soon after a crowd wait for its answer.
	maxCrowdWait = time.Millisecond
)

// A grpcSession appends through an AppendSession call. One goroutine sends and
// one receives, since either can block. A waiting caller sends when that cannot.
type grpcSession struct {
	p      *pipeline
	link   *link
	stream grpc.ClientStream
	cancel context.CancelFunc
	// Wakes the sender.
	work chan struct{}

	// The next AppendSessionRequest. While sending, it and the stream's sending
	// half belong to one goroutine, which does not hold the mutex.
	message []byte
	batches int
	sending bool

	// Counts of batches. A small message is known by sent just after it.
	sent, answered uint64
	smallMessages  []uint64
}

func openGRPCSession(ctx context.Context, p *pipeline, e endpoint) (session, *Error) {
	l, failure := p.connector.linkTo(ctx, e, freshLink)
	if failure != nil {
		return nil, failure
	}
	// The call outlives this attempt's context.
	lifetime, cancel := context.WithCancel(context.Background())
	stop := context.AfterFunc(ctx, cancel)
	stream, err := l.AppendSession(lifetime, grpc.ForceCodecV2(sessionCodec{}))
	if stop(); err != nil {
		cancel()
		p.connector.drop(l)
		l.release()
		return nil, unreachable(l.target(), errorFromGRPC(err).Message)
	}
	return &grpcSession{p: p, link: l, stream: stream, cancel: cancel, work: make(chan struct{}, 1)}, nil
}

func (s *grpcSession) live() bool { return s.p.session == session(s) }

func (s *grpcSession) endpoint() endpoint { return s.link.endpoint }

func (s *grpcSession) start() {
	s.p.workers.Add(2)
	go s.sendMessages()
	go s.receiveMessages()
}

func (s *grpcSession) stop() {
	s.cancel()
	close(s.work)
}

func (s *grpcSession) hasRoom() bool {
	if len(s.smallMessages) == maxSmallMessages {
		return false
	}
	if len(s.smallMessages) == 0 {
		return true
	}
	b := s.p.queue.batches[0]
	crowd := b.calls > 1 && !b.async
	return !crowd || now() > b.firstSent.add(maxCrowdWait)
}

func (s *grpcSession) send() {
	if len(s.p.queue.batches) > s.p.queue.inFlight && s.hasRoom() {
		select {
		case s.work <- struct{}{}:
		default:
		}
	}
}

// drive spares the last caller to return a hand-off. With everything answered,
// gRPC's buffer is empty, and takes a message of any size at once.
func (s *grpcSession) drive(context.Context, *batch) {
	if s.sent == s.answered && s.p.queue.returning == 0 {
		s.sendMessage()
	}
	if s.live() {
		s.send()
	}
}

func (s *grpcSession) sendMessages() {
	defer s.p.workers.Done()
	for range s.work {
		s.p.mu.Lock()
		s.gather()
		for s.sendMessage() {
		}
		s.p.mu.Unlock()
	}
}

// gather lets the callers that were just answered run, for as long as they come
// back with more. Their calls then share a message and a barrier.
func (s *grpcSession) gather() {
	q := &s.p.queue
	for range maxGatherYields {
		before := q.returning
		if before == 0 {
			break
		}
		s.p.mu.Unlock()
		runtime.Gosched()
		s.p.mu.Lock()
		if q.returning == before {
			break
		}
	}
	q.returning = 0
}

// sendMessage reports whether it sent one.
func (s *grpcSession) sendMessage() bool {
	if !s.live() || s.sending || !s.hasRoom() {
		return false
	}
	s.message, s.batches = s.message[:0], 0
	s.p.queue.send(s.submit)
	if s.batches == 0 {
		return false
	}
	s.sent += uint64(s.batches)
	if len(s.message) < smallMessageBytes {
		s.smallMessages = append(s.smallMessages, s.sent)
	}
	s.sending = true
	s.p.mu.Unlock()
	err := s.stream.SendMsg(&s.message)
	s.p.mu.Lock()
	// Nothing follows a failure, which the receiver sees too.
	s.sending = err != nil
	return err == nil
}

func (s *grpcSession) submit(b *ring.Batch) bool {
	if s.batches == maxMessageBatches || s.batches > 0 && len(s.message)+len(b.Records) > maxMessageBytes {
		return false
	}
	s.message = encodeBatch(s.message, b)
	s.batches++
	return true
}

func (s *grpcSession) receiveMessages() {
	defer s.p.workers.Done()
	defer s.link.release()
	var answers []answer
	for {
		if err := s.stream.RecvMsg(&answers); err != nil {
			s.lose(s.link.explain(err))
			return
		}
		s.link.heard()
		s.deliver(answers)
	}
}

func (s *grpcSession) lose(err *Error) {
	if !err.permanent() {
		err = sessionLost(err.Message)
	}
	s.p.connector.drop(s.link)
	s.p.mu.Lock()
	defer s.p.mu.Unlock()
	s.p.endSession(s, err.withOutcome(ErrOutcomeUnknown))
}

func (s *grpcSession) deliver(answers []answer) {
	s.p.mu.Lock()
	defer s.p.mu.Unlock()
	if !s.live() {
		return
	}
	for i := range answers {
		if err := s.p.queue.answer(&answers[i]); err != nil {
			s.p.endSession(s, err)
			return
		}
	}
	s.answered += uint64(len(answers))
	for len(s.smallMessages) > 0 && s.smallMessages[0] <= s.answered {
		s.smallMessages = append(s.smallMessages[:0], s.smallMessages[1:]...)
	}
	s.send()
}
