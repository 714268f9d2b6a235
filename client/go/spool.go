package firmlog

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"sync"
	"time"
)

const (
	// About what a held record needs besides its bytes.
	spoolRecordBytes = 200
	spoolBatchBytes  = 512 << 10
	spoolTick        = 250 * time.Millisecond
	// A shorter outage that costs no record is not worth a word.
	quietOutage = 5 * time.Second
)

// spools are those of one client's handlers. They append through a client of
// their own, so that the program's never waits out their long deadlines. They
// are safe for concurrent use.
type spools struct {
	// Not package log, which slog.SetDefault points back at a handler.
	reports io.Writer

	mu     sync.Mutex
	client *Client
	byLog  map[Log]*spool
	closed bool
}

func (s *spools) of(log Log) *spool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.client == nil {
		c := log.client.connector
		s.client, s.byLog = newClient(c.endpoints, c.options), map[Log]*spool{}
	}
	if s.byLog[log] == nil {
		s.byLog[log] = &spool{
			log: s.client.Log(log.name).WithID(log.id), reports: cmp.Or(s.reports, io.Writer(os.Stderr)),
			closed: s.closed, progress: make(chan struct{}),
		}
	}
	return s.byLog[log]
}

// flush returns the first failure since the last flush. With closing, the spools
// take no more, and drop what is left.
func (s *spools) flush(ctx context.Context, closing bool) (err *Error) {
	s.mu.Lock()
	all, client := slices.Collect(maps.Values(s.byLog)), s.client
	s.closed = s.closed || closing
	s.mu.Unlock()
	began := now()
	for _, one := range all {
		err = cmp.Or(err, one.flush(ctx, began, closing))
	}
	if closing && client != nil {
		ended, cancel := context.WithCancel(ctx)
		cancel()
		client.pipeline.close(ended)
	}
	return err
}

// A spool holds the entries for one log until the daemon takes them. While it has
// any, a goroutine sends them, a batch at a time. It is safe for concurrent use.
type spool struct {
	log     Log
	reports io.Writer

	mu      sync.Mutex
	waiting []Record
	bytes   int
	sending bool
	closed  bool
	// Counts of records.
	accepted, settled, inFlight int
	progressedAt                instant
	progress                    chan struct{} // Closed and replaced whenever some are settled.
	firstFailure                *Error        // Since the last flush.
	outage                      outage
}

type outage struct {
	cause              *Error
	announced          bool
	dropped, uncertain int
}

func spoolCost(r *Record) int { return r.Size() + spoolRecordBytes }

// put never waits.
func (s *spool) put(r Record) *Error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return clientClosed()
	}
	if s.bytes > 0 && s.bytes+spoolCost(&r) > s.log.client.connector.options.MaxBufferedBytes {
		full := refusal(ErrLimitReached, "the handler's buffer was full")
		s.outage.dropped++
		s.outage.cause, s.firstFailure = cmp.Or(s.outage.cause, full), cmp.Or(s.firstFailure, full)
		return full
	}
	s.waiting = append(s.waiting, r)
	s.bytes += spoolCost(&r)
	s.accepted++
	if !s.sending {
		s.sending = true
		go s.send()
	}
	return nil
}

func (s *spool) flush(ctx context.Context, began instant, closing bool) (err *Error) {
	s.mu.Lock()
	s.closed = s.closed || closing
	for goal := s.accepted; s.settled < goal && err == nil; {
		giveUp, progress := max(began, s.progressedAt).add(s.log.client.connector.options.Timeout), s.progress
		s.mu.Unlock()
		patience, cancel := context.WithDeadline(ctx, giveUp.time())
		select {
		case <-progress:
			s.mu.Lock()
		case <-patience.Done():
			s.mu.Lock()
			err = gaveUp(patience, s.outage.cause).withOutcome(ErrOutcomeUnknown)
		}
		cancel()
	}
	var ended outage
	if closing {
		ended, s.outage = s.outage, outage{}
		ended.cause = cmp.Or(ended.cause, err)
		ended.dropped += s.accepted - s.settled
		ended.uncertain += s.inFlight
		s.waiting, s.inFlight = nil, 0
		s.advance(s.accepted - s.settled)
	}
	err, s.firstFailure = cmp.Or(s.firstFailure, err), nil
	s.mu.Unlock()
	s.reportToll(ended)
	return err
}

// advance needs mu.
func (s *spool) advance(count int) {
	s.settled += count
	s.progressedAt = now()
	close(s.progress)
	s.progress = make(chan struct{})
}

func (s *spool) reportToll(o outage) {
	if o.dropped == 0 {
		return
	}
	count := fmt.Sprint(o.dropped, " records")
	if o.dropped == 1 {
		count = "1 record"
	}
	if o.uncertain > 0 {
		count += fmt.Sprintf(", of which %d may be stored", o.uncertain)
	}
	s.report("dropped "+count, o.cause)
}

func (s *spool) report(what string, cause *Error) {
	fmt.Fprintf(s.reports, "firmlog: logging to %s: %s: %s: %s\n", s.log.name, cause.Reason.String(), what, cause.Message)
}

// The rest is for the goroutine that sends.

func (s *spool) send() {
	for {
		batch, size := s.nextBatch()
		if len(batch) == 0 {
			return
		}
		s.settle(len(batch), size, s.deliver(batch))
	}
}

func (s *spool) nextBatch() (batch []Record, size int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	count := 0
	for ; count < len(s.waiting) && size < spoolBatchBytes; count++ {
		size += spoolCost(&s.waiting[count])
	}
	batch = slices.Clone(s.waiting[:count])
	clear(s.waiting[:count])
	s.waiting, s.inFlight, s.sending = s.waiting[count:], count, count > 0
	return batch, size
}

func (s *spool) deliver(batch []Record) *Error {
	began := now()
	onDelay := func(cause *Error) { s.note(cause, now() >= began.add(quietOutage)) }
	for {
		failure := s.attempt(batch, onDelay)
		if failure == nil {
			return nil
		}
		// Sending it again after an unknown outcome could store it twice.
		if failure.Outcome == ErrOutcomeUnknown || failure.permanent() || failure.Reason == ErrFenced ||
			s.log.client.connector.lifetime.Err() != nil {
			s.note(failure, true)
			return failure
		}
		onDelay(failure)
		time.Sleep(spoolTick)
	}
}

func (s *spool) attempt(batch []Record, onDelay func(*Error)) *Error {
	// For as long as the client can send it again without storing it twice.
	ctx, cancel := context.WithTimeout(context.Background(), resendLimit)
	defer cancel()
	p := s.log.client.pipeline
	answer := make(chan error, 1)
	go func() {
		_, err := s.log.AppendBatch(ctx, Batch{Records: batch})
		answer <- err
	}()
	for {
		select {
		case err := <-answer:
			failure, _ := err.(*Error)
			return failure
		case <-time.After(spoolTick):
			p.mu.Lock()
			cause := p.obstacle()
			p.mu.Unlock()
			onDelay(cmp.Or(cause, refusal(ErrUnavailable, "the daemon does not answer")))
		}
	}
}

func (s *spool) note(cause *Error, lasting bool) {
	s.mu.Lock()
	announce := false
	if s.inFlight > 0 { // Otherwise closing has given the batch up.
		announce = !s.outage.announced && (lasting || s.outage.dropped > 0)
		s.outage.cause, s.outage.announced = cause, s.outage.announced || announce
	}
	s.mu.Unlock()
	if announce {
		s.report("records are not being stored", cause)
	}
}

func (s *spool) settle(count, size int, failure *Error) {
	var ended outage
	s.mu.Lock()
	s.bytes -= size
	count, s.inFlight = min(count, s.inFlight), 0
	if failure != nil && count > 0 {
		s.firstFailure = cmp.Or(s.firstFailure, failure)
		s.outage.dropped += count
		if failure.Outcome == ErrOutcomeUnknown {
			s.outage.uncertain += count
		}
	} else if s.bytes <= s.log.client.connector.options.MaxBufferedBytes/2 {
		ended, s.outage = s.outage, outage{}
	}
	s.mu.Unlock()
	// Before a flush can return, and the program end.
	s.reportToll(ended)
	s.mu.Lock()
	s.advance(min(count, s.accepted-s.settled))
	s.mu.Unlock()
}
