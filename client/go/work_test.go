//go:build linux

package firmlog

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

type workHandler = func(context.Context, Delivery) ([]Output, error)

var untilEmpty = WorkOptions{UntilEmpty: true}

// queued is input, with the queue "q".
func (f *fixture) queued(bodies string, settings QueueSettings) Log {
	f.Helper()
	in := f.input(bodies)
	f.ok(in.CreateQueue(f.ctx, "q", QueueOptions{QueueSettings: settings}))
	return in
}

func (f *fixture) describeQueue(in Log) QueueInfo {
	f.Helper()
	info, err := in.DescribeQueue(f.ctx, "q")
	f.check(err)
	return info
}

func (f *fixture) pendingRecords(in Log) (records []PendingRecord) {
	f.Helper()
	for r, err := range in.PendingRecords(f.ctx, "q", 0) {
		f.check(err)
		records = append(records, r)
	}
	return records
}

func (f *fixture) startWork(in Log, options WorkOptions, handle workHandler) (stop func(), ended <-chan error) {
	ctx, stop := context.WithCancel(f.ctx)
	f.Cleanup(stop)
	result := make(chan error, 1)
	go func() { result <- in.Work(ctx, "q", options, handle) }()
	return stop, result
}

func copyToLog(_ context.Context, d Delivery) ([]Output, error) {
	return []Output{{"log", d.Record}}, nil
}

// A gate is a handler that copies each record once it is opened, or the context has ended.
type gate struct {
	entered chan context.Context
	open    chan struct{}
}

func newGate() gate { return gate{make(chan context.Context, 100), make(chan struct{})} }

func (g gate) handle(ctx context.Context, d Delivery) ([]Output, error) {
	g.entered <- ctx
	select {
	case <-g.open:
	case <-ctx.Done():
	}
	return copyToLog(ctx, d)
}

func TestAWorkerHandlesInOrderAndMayReuseItsOutputs(t *testing.T) {
	onEachTransport(t, nil, func(f *fixture) {
		shared := []byte{0}
		outputs := []Output{{"log", Record{Body: shared}}}
		in := f.queued("abcdefg", QueueSettings{})
		options := WorkOptions{Prefetch: 3, UntilEmpty: true}
		f.check(in.Work(f.ctx, "q", options, func(_ context.Context, d Delivery) ([]Output, error) {
			copy(shared, d.Body)
			return outputs, nil
		}))
		f.wantBodies("abcdefg")
	})
}

func TestEachKindOfErrorHasItsVerdict(t *testing.T) {
	f := newFixture(t, false, nil)
	in := f.queued("012345", QueueSettings{Backoff: time.Hour, MaxBackoff: time.Hour})
	cause, releases := errors.New("cause"), 0
	f.startWork(in, WorkOptions{}, func(_ context.Context, d Delivery) ([]Output, error) {
		switch d.Body[0] {
		case '0':
			return []Output{{Log: "log"}}, errors.New(strings.Repeat("\xff", 5<<20))
		case '1':
			return nil, fmt.Errorf("wrapped: %w", Reject(cause))
		case '2':
			return nil, RetryAfter(1000*time.Hour, cause)
		case '3':
			return []Output{{Log: "log"}, {Log: "no good"}}, nil
		case '4':
			if releases++; releases < 3 {
				return nil, Release()
			}
		case '5':
			if d.Attempt < 3 {
				return nil, RetryAfter(-time.Second, nil)
			}
		}
		return []Output{{"log", Record{Body: fmt.Appendf(nil, "%s@%d", d.Body, d.Attempt)}}}, nil
	})
	f.eventually("all were tried", func() bool {
		info := f.describeQueue(in)
		return info.Done == 2 && info.Retrying == 3 && info.Rejected == 1
	})
	f.wantBodies("4@15@3")
	got := f.pendingRecords(in)
	if got[0].Error != strings.Repeat("\xff", maxErrorBytes) || got[0].State != Retrying ||
		got[1].Error != "wrapped: cause" || got[1].State != Rejected ||
		got[2].Error != "cause" || got[2].DueIn < 23*time.Hour ||
		!strings.Contains(got[3].Error, "bad log name") {
		t.Errorf("got %v", got)
	}
	if !errors.Is(Reject(cause), cause) {
		t.Error("a verdict hides its cause")
	}
}

func TestASettlementDoesNotWaitBehindASlowHandler(t *testing.T) {
	f := newFixture(t, false, nil)
	in, slow := f.queued("abc", QueueSettings{Lease: time.Hour}), newGate()
	_, ended := f.startWork(in, WorkOptions{Prefetch: 2, UntilEmpty: true}, func(ctx context.Context, d Delivery) ([]Output, error) {
		if d.LSN == 2 {
			return slow.handle(ctx, d)
		}
		return copyToLog(ctx, d)
	})
	f.eventually("the first was settled", func() bool { return len(f.records()) == 1 })
	close(slow.open)
	f.check(<-ended)
	f.wantBodies("abc")
}

func TestLargeSettlementsAreSpreadOverMessages(t *testing.T) {
	f := newFixture(t, false, nil)
	in, g := f.queued("abcd", QueueSettings{}), newGate()
	large := slices.Repeat([]Output{{"log", Record{Body: make([]byte, MaxRecordBytes)}}}, 2)
	_, ended := f.startWork(in, WorkOptions{Concurrency: 4, UntilEmpty: true}, func(ctx context.Context, d Delivery) ([]Output, error) {
		g.handle(ctx, d)
		return large, nil
	})
	for range 4 {
		<-g.entered
	}
	// So that all are waiting for the next call's first message.
	f.daemon.Kill()
	close(g.open)
	f.daemon.Restart()
	if f.check(<-ended); len(f.records()) != 8 {
		t.Errorf("the log has %d records", len(f.records()))
	}
}

func TestAGracefulStopSettlesWhatRunsAndReleasesTheRest(t *testing.T) {
	f := newFixture(t, false, nil)
	f.queued("abc", QueueSettings{})
	const timeout = 500 * time.Millisecond
	in, g := f.connect(f.address, &Options{Timeout: timeout}).Log("in"), newGate()
	stop, ended := f.startWork(in, WorkOptions{Prefetch: 2, Name: "w\xff"}, g.handle)
	running := <-g.entered
	stop()
	f.eventually("the others were released", func() bool { return f.describeQueue(in).Leased == 1 })
	// A handler may take longer than the daemon may.
	if time.Sleep(timeout * 3 / 2); running.Err() != nil {
		t.Fatal("the handler was cancelled")
	}
	if name := f.pendingRecords(in)[0].Worker; name != "w?" {
		t.Errorf("the worker is %q", name)
	}
	close(g.open)
	wantError(t, <-ended, context.Canceled, ErrNotWritten)
	f.wantBodies("a")
	if info := f.describeQueue(in); info.Backlog != 2 || info.Leased+info.Retries != 0 {
		t.Errorf("got %+v", info)
	}
	f.eventually("the worker has gone", func() bool { return f.describeQueue(in).Workers == 0 })
}

func TestAStopGivesUpOnADaemonThatDoesNotAnswer(t *testing.T) {
	for _, outage := range []string{"killed", "frozen"} {
		t.Run(outage, func(t *testing.T) {
			f := newFixture(t, false, nil)
			f.queued("a", QueueSettings{})
			g := newGate()
			stop, ended := f.startWork(f.connect(f.address, &Options{Timeout: 500 * time.Millisecond}).Log("in"), WorkOptions{}, g.handle)
			if <-g.entered; outage == "killed" {
				f.daemon.Kill()
			} else {
				f.daemon.Pause()
			}
			stop()
			close(g.open)
			wantError(t, <-ended, ErrDeadlineExceeded, ErrOutcomeUnknown)
		})
	}
}

func TestOnlyAWorkersFirstCallHasATimeLimit(t *testing.T) {
	f := newFixture(t, false, nil)
	f.queued("a", QueueSettings{})
	in := f.connect(f.address, &Options{Timeout: 500 * time.Millisecond}).Log("in")
	stop, ended := f.startWork(in, WorkOptions{}, copyToLog)
	f.eventually("it has begun", func() bool { return len(f.records()) == 1 })
	f.daemon.Kill()
	wantError(t, in.Work(f.ctx, "q", WorkOptions{}, copyToLog), ErrDeadlineExceeded, ErrNotWritten)
	f.daemon.Restart()
	f.ok(f.client.Log("in").Append(f.ctx, []byte("b")))
	f.eventually("it has come back", func() bool { return len(f.records()) == 2 })
	// With nothing in hand, a stop needs no daemon.
	f.daemon.Kill()
	stop()
	if err := <-ended; !errors.Is(err, context.Canceled) {
		// Unless the answer to its last settlement was lost in the kill.
		wantError(t, err, ErrOutcomeUnknown)
	}
}

func TestALostLeaseCancelsOnlyItsOwnHandler(t *testing.T) {
	f := newFixture(t, false, nil)
	in := f.queued("a", QueueSettings{Lease: time.Second, MaxLease: time.Second, Backoff: -1})
	f.check(in.Work(f.ctx, "q", untilEmpty, func(ctx context.Context, d Delivery) ([]Output, error) {
		if d.Attempt == 1 {
			<-ctx.Done()
			wantError(t, context.Cause(ctx), ErrLeaseLost)
		} else if ctx.Err() != nil {
			t.Error("the next handler's context has ended")
		}
		return []Output{{"log", Record{Body: fmt.Append(nil, d.Attempt)}}}, nil
	}))
	f.wantBodies("2")
}

func TestAMissingOutputLogStopsTheLoopAndUsesNoAttempt(t *testing.T) {
	f := newFixture(t, false, nil)
	in := f.queued("a", QueueSettings{})
	wantError(t, in.Work(f.ctx, "q", WorkOptions{}, func(context.Context, Delivery) ([]Output, error) {
		return []Output{{Log: "log"}, {Log: "missing"}}, nil
	}), ErrLogNotFound)
	f.wantBodies("")
	if info := f.describeQueue(in); info.Backlog != 1 || info.Leased+info.Retries != 0 {
		t.Errorf("got %+v", info)
	}
}

func TestALoopThatIsCutShortCancelsItsHandlersAndLeavesNothing(t *testing.T) {
	for reason, cut := range map[Reason]func(*fixture, Log){
		ErrCancelled:     func(f *fixture, in Log) { f.check(in.client.Close()) },
		ErrQueueNotFound: func(f *fixture, in Log) { f.check(in.DeleteQueue(f.ctx, "q")) },
	} {
		t.Run(reason.String(), func(t *testing.T) {
			f := newFixture(t, false, nil)
			f.queued("ab", QueueSettings{})
			in, g := f.connect(f.address, nil).Log("in"), newGate()
			before := runtime.NumGoroutine()
			_, ended := f.startWork(in, WorkOptions{Concurrency: 3}, g.handle)
			_, _ = <-g.entered, <-g.entered
			cut(f, in)
			wantError(t, <-ended, reason)
			f.wantBodies("")
			f.eventually("its goroutines have ended", func() bool { return runtime.NumGoroutine() <= before })
		})
	}
}

func TestAHandlersPanicPassesThroughAndCostsAnAttempt(t *testing.T) {
	f := newFixture(t, false, nil)
	in := f.queued("a", QueueSettings{Lease: 500 * time.Millisecond, Backoff: time.Hour, MaxBackoff: time.Hour})
	defer func() {
		if got := recover(); got != "own" {
			t.Errorf("recovered %v", got)
		}
		f.eventually("the lease ran out", func() bool { return f.describeQueue(in).Retries == 1 })
	}()
	in.Work(f.ctx, "q", WorkOptions{}, func(context.Context, Delivery) ([]Output, error) { panic("own") })
}

func TestWorkersAppendEachOutputOnceThroughRestarts(t *testing.T) {
	f := newFixture(t, false, nil)
	const count = 3000
	in := f.queued(strings.Repeat("x", count), QueueSettings{Lease: time.Second, Backoff: -1})
	var calls atomic.Int32
	restart := make(chan struct{}, 1)
	handle := func(_ context.Context, d Delivery) ([]Output, error) {
		if n := calls.Add(1); n == count/4 || n == count/2 {
			restart <- struct{}{}
		}
		return []Output{{"log", Record{Body: fmt.Append(nil, d.LSN)}}}, nil
	}
	_, first := f.startWork(in, WorkOptions{Concurrency: 4, Prefetch: 20, UntilEmpty: true}, handle)
	_, second := f.startWork(in, untilEmpty, handle)
	for range 2 {
		<-restart
		f.daemon.Restart()
	}
	f.check(errors.Join(<-first, <-second))
	records, distinct := f.records(), map[string]bool{}
	for _, r := range records {
		distinct[string(r.Body)] = true
	}
	if len(records) != count || len(distinct) != count {
		t.Errorf("%d outputs are of %d records", len(records), len(distinct))
	}
}

func TestBadWorkIsRefused(t *testing.T) {
	f := newFixture(t, false, nil)
	in := f.queued("a", QueueSettings{})
	for _, options := range []WorkOptions{{Concurrency: -1}, {Prefetch: -1}, {Prefetch: 1000}, {Concurrency: 1001}} {
		wantError(t, in.Work(f.ctx, "q", options, copyToLog), ErrInvalidArgument)
	}
	wantError(t, in.Work(f.ctx, "\xff", untilEmpty, copyToLog), ErrInvalidArgument)
	wantError(t, errOf(in.DescribeQueue(f.ctx, "\xff")), ErrInvalidArgument)
	wantError(t, in.Work(f.ctx, "other", untilEmpty, copyToLog), ErrQueueNotFound, ErrNotWritten)
	wantError(t, in.Work(f.timeout(0), "q", untilEmpty, copyToLog), context.DeadlineExceeded)
	f.wantBodies("")
}

func TestQueueSettingsAreDefaultedRoundedAndUpdated(t *testing.T) {
	f := newFixture(t, false, nil)
	in := f.queued("a", QueueSettings{OrderByKey: true, Lease: time.Second + 1, Backoff: -1, DeadLetterLog: "log"})
	want := QueueSettings{true, 1001 * time.Millisecond, 12 * time.Hour, 0, 5 * time.Minute, "log", 10, 100_000}
	if got := f.describeQueue(in).Settings; got != want {
		t.Errorf("got %+v", got)
	}
	want.MaxBackoff, want.DeadLetterLog, want.MaxAttempts = 0, "", 0
	info, err := in.UpdateQueue(f.ctx, "q", QueueUpdate{MaxBackoff: &want.MaxBackoff, DeadLetterLog: &want.DeadLetterLog})
	if f.check(err); info.Settings != want {
		t.Errorf("got %+v", info.Settings)
	}
}

func TestPendingRecordsSpanPages(t *testing.T) {
	f := newFixture(t, false, nil)
	const count = 1500
	in := f.queued(strings.Repeat("x", count), QueueSettings{})
	f.startWork(in, WorkOptions{Prefetch: 99}, func(context.Context, Delivery) ([]Output, error) { return nil, Reject(nil) })
	f.eventually("all were rejected", func() bool { return f.describeQueue(in).Rejected == count })
	if got := f.pendingRecords(in); len(got) != count || got[count-1].LSN != count {
		t.Errorf("got %d records", len(got))
	}
}
