//go:build linux

package firmlog

import (
	"context"
	"testing"
	"time"
)

func TestAContextThatIsDoneWritesNothing(t *testing.T) {
	onEachTransport(t, nil, func(f *fixture) {
		f.ok(f.log.Append(f.ctx, []byte("a")))
		ctx, cancel := context.WithCancel(f.ctx)
		cancel()
		wantError(f, errOf(f.log.Append(ctx, []byte("x"))), ErrCancelled, ErrNotWritten, context.Canceled)
		wantError(f, errOf(f.log.AppendAsync(ctx, []byte("x")).Wait(f.ctx)), ErrCancelled, ErrNotWritten)
		wantError(f, f.log.Delete(ctx, 0), ErrCancelled, ErrNotWritten)
		wantError(f, errOf(f.log.Append(f.timeout(0), []byte("x"))), ErrNotWritten, context.DeadlineExceeded)
		f.wantBodies("a")
	})
}

func TestCancellingWithdrawsWhatWasNotSent(t *testing.T) {
	onEachTransport(t, nil, func(f *fixture) {
		f.ok(f.log.Append(f.ctx, []byte("a")))
		f.killAndAwaitLoss()
		cancel := f.start(f.log.Append, "x")
		f.awaitPipeline("it was queued", func(p *pipeline) bool { return len(p.queue.batches) == 1 })
		wantError(f, cancel(), context.Canceled, ErrNotWritten)
		f.daemon.Restart()
		f.ok(f.log.Append(f.ctx, []byte("b")))
		f.wantBodies("ab")
	})
}

func TestCancellingSparesTheCallsInTheSameBatch(t *testing.T) {
	onEachTransport(t, nil, func(f *fixture) {
		f.ok(f.log.Append(f.ctx, []byte("a")))
		f.killAndAwaitLoss()
		f.ctx = f.timeout(time.Minute) // With one deadline, they merge.
		other := f.log.AppendAsync(f.ctx, []byte("b"))
		cancel := f.start(f.log.Append, "c")
		f.awaitPipeline("they merged", func(p *pipeline) bool { return p.queue.batches[0].calls == 2 })
		wantError(f, cancel(), context.Canceled, ErrOutcomeUnknown)
		f.daemon.Restart()
		f.ok(other.Wait(f.ctx))
		f.wantBodies("abc")
	})
}

func TestCancellingSparesLaterAppendsThroughACrash(t *testing.T) {
	onEachTransport(t, nil, func(f *fixture) {
		f.ok(f.log.Append(f.ctx, []byte("a")))
		f.daemon.Pause()
		cancel := f.start(f.log.Append, "b")
		f.awaitInFlight(1)
		later := f.log.AppendAsync(f.ctx, []byte("c"))
		f.awaitInFlight(2)
		wantError(f, cancel(), context.Canceled, ErrOutcomeUnknown)
		f.daemon.Restart()
		f.ok(later.Wait(f.ctx))
		f.wantBodies("abc")
	})
}

func TestAResendBehindAnExpiredAppendIsStoredOnce(t *testing.T) {
	onEachTransport(t, nil, func(f *fixture) {
		f.ok(f.log.Append(f.ctx, []byte("a")))
		f.daemon.Pause()
		first := f.log.AppendAsync(f.timeout(time.Second), []byte("x"))
		f.awaitInFlight(1)
		later := f.log.AppendAsync(f.ctx, []byte("y"))
		f.awaitInFlight(2)
		wantError(f, errOf(first.Wait(f.ctx)), ErrDeadlineExceeded, ErrOutcomeUnknown)
		f.daemon.Restart()
		f.ok(later.Wait(f.ctx))
		f.ok(f.log.Append(f.ctx, []byte("b")))
		f.wantBodies("ayb")
	})
}

// The daemon may have forgotten the client by then, and would store it again.
func TestAnAppendInDoubtIsNotSentAfterTheResendLimit(t *testing.T) {
	onEachTransport(t, &Options{Timeout: time.Hour}, func(f *fixture) {
		w, temporary := f.newWriter(WriterOptions{Producer: "p"}), f.newWriter(WriterOptions{Producer: "~p"})
		f.ok(f.log.Append(f.ctx, []byte("a")))
		f.daemon.Pause()
		large := make([]byte, smallMessageBytes) // So that none waits for an answer.
		unnamed, forgettable := f.log.AppendAsync(f.ctx, large), temporary.AppendAsync(f.ctx, large)
		named := w.AppendAsync(f.ctx, []byte("b"))
		f.awaitInFlight(3)
		f.awaitPipeline("they have aged", func(p *pipeline) bool {
			for _, b := range p.queue.batches {
				b.firstSent.wall = b.firstSent.wall.Add(-resendLimit) // As after a sleep of the host.
			}
			return true
		})
		f.daemon.Restart()
		wantError(f, errOf(unnamed.Wait(f.ctx)), ErrDeadlineExceeded, ErrOutcomeUnknown)
		wantError(f, errOf(forgettable.Wait(f.ctx)), ErrDeadlineExceeded, ErrOutcomeUnknown)
		f.ok(named.Wait(f.ctx))
		f.wantBodies("ab")
	})
}

func TestCancellingStopsAWriter(t *testing.T) {
	onEachTransport(t, nil, func(f *fixture) {
		w := f.newWriter(WriterOptions{Producer: "p", Sequence: 1})
		f.killAndAwaitLoss()
		before := w.AppendAsync(f.ctx, []byte("a"))
		cancel := f.start(w.Append, "x")
		f.awaitPipeline("it was queued", func(p *pipeline) bool { return len(p.queue.batches) == 2 })
		after := w.AppendAsync(f.ctx, []byte("y"))
		wantError(f, cancel(), context.Canceled, ErrNotWritten)
		wantError(f, errOf(after.Wait(f.ctx)), ErrAborted, ErrNotWritten)
		f.daemon.Restart()
		wantError(f, errOf(w.Append(f.ctx, []byte("z"))), ErrAborted, ErrNotWritten)
		wantError(f, w.Flush(f.ctx), ErrCancelled)
		f.ok(before.Wait(f.ctx))
		f.wantBodies("a")
		if p := w.Progress(); p != (Progress{Durable: 1, NotWritten: 3, LastLSN: 1, Err: p.Err}) {
			f.Errorf("the progress is %+v", p)
		}
	})
}

func TestGivingUpOnAWaitLeavesTheAppendAlone(t *testing.T) {
	onEachTransport(t, nil, func(f *fixture) {
		f.ok(f.log.Append(f.ctx, []byte("a")))
		f.daemon.Pause()
		ctx, cancel := context.WithCancel(f.ctx)
		pending := f.log.AppendAsync(ctx, []byte("b"))
		cancel()
		wantError(f, errOf(pending.Wait(ctx)), context.Canceled, ErrOutcomeUnknown)
		wantError(f, f.client.Flush(ctx), context.Canceled, ErrOutcomeUnknown)
		f.daemon.Resume()
		<-pending.Done()
		f.ok(pending.Wait(ctx))
		f.wantBodies("ab")
	})
}

func TestADeadlineSaysWhetherTheAppendWasSent(t *testing.T) {
	onEachTransport(t, nil, func(f *fixture) {
		f.ok(f.log.Append(f.ctx, []byte("a")))
		f.daemon.Pause()
		wantError(f, errOf(f.log.Append(f.timeout(300*time.Millisecond), []byte("x"))),
			context.DeadlineExceeded, ErrOutcomeUnknown)
		f.killAndAwaitLoss()
		wantError(f, errOf(f.log.Append(f.timeout(20*time.Millisecond), []byte("y"))),
			context.DeadlineExceeded, ErrNotWritten)
		unwatched := f.log.AppendAsync(f.timeout(20*time.Millisecond), []byte("z"))
		<-unwatched.Done()
		wantError(f, f.client.Flush(f.ctx), ErrDeadlineExceeded, ErrNotWritten)
		f.check(f.client.Flush(f.ctx))
		f.daemon.Restart()
		f.ok(f.log.Append(f.ctx, []byte("b")))
		f.wantBodies("ab")
	})
}

func TestAFullBufferMakesCallersWait(t *testing.T) {
	onEachTransport(t, &Options{MaxBufferedBytes: 1}, func(f *fixture) {
		f.ok(f.log.Append(f.ctx, []byte("a")))
		f.daemon.Pause()
		f.log.AppendAsync(f.ctx, []byte("b"))
		wantError(f, errOf(f.log.Append(f.timeout(20*time.Millisecond), []byte("x"))),
			ErrDeadlineExceeded, ErrNotWritten)
		f.daemon.Resume()
		f.ok(f.log.Append(f.ctx, []byte("c")))
		f.wantBodies("abc")
	})
}

// A long spin also has the ring unmapped under a caller that is polling it.
func TestShutdownEndsEveryCall(t *testing.T) {
	onEachTransport(t, &Options{Spin: time.Hour}, func(f *fixture) {
		f.ok(f.log.Append(f.ctx, []byte("a")))
		answers, following := make(chan error), make(chan struct{})
		go func() {
			for _, err := range f.log.Read(f.ctx, ReadOptions{Follow: true}) {
				if err != nil {
					answers <- err
				} else {
					close(following)
				}
			}
		}()
		<-following
		f.daemon.Pause()
		go func() { answers <- errOf(f.log.Append(f.ctx, []byte("x"))) }()
		go func() { answers <- errOf(f.log.Describe(f.ctx)) }()
		f.awaitInFlight(1)
		pending := f.log.AppendAsync(f.ctx, []byte("y"))
		f.awaitInFlight(2)

		wantError(f, f.client.Shutdown(f.timeout(10*time.Millisecond)), ErrCancelled, ErrOutcomeUnknown)
		for range 3 {
			wantError(f, <-answers, ErrCancelled)
		}
		wantError(f, errOf(pending.Wait(f.ctx)), ErrCancelled, ErrOutcomeUnknown)
		wantError(f, errOf(f.log.Append(f.ctx, nil)), ErrCancelled, ErrNotWritten)
		wantError(f, errOf(f.client.Info(f.ctx)), ErrCancelled, ErrNotWritten)
		f.check(f.client.Close())
	})
}
