//go:build linux

package firmlog

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"
)

// input makes a log with a record for each byte. The fixture's own is for outputs.
func (f *fixture) input(bodies string) Log {
	f.Helper()
	in := f.client.Log("in")
	f.ok(in.Create(f.ctx, Settings{}))
	var batch Batch
	for _, body := range []byte(bodies) {
		batch.Records = append(batch.Records, Record{Body: []byte{body}})
	}
	f.ok(in.AppendBatch(f.ctx, batch))
	return in
}

func (f *fixture) wantCursor(in Log, want uint64) {
	f.Helper()
	cursor, err := in.Cursor(f.ctx, "c")
	if f.check(err); cursor.NextLSN != want {
		f.Errorf("the cursor is at %d, and not %d", cursor.NextLSN, want)
	}
}

var untilCaughtUp = ConsumeOptions{UntilCaughtUp: true}

func TestAHandlerMayReuseItsOutputs(t *testing.T) {
	f := newFixture(t, true, nil)
	shared := []byte{0}
	outputs := []Output{{"log", Record{Body: shared, Key: shared, Headers: []Header{{"h", shared}}}}}
	f.check(f.input("abc").Consume(f.ctx, "c", untilCaughtUp, func(r Record) ([]Output, error) {
		copy(shared, r.Body)
		return outputs, nil
	}))
	f.wantBodies("abc")
	for _, r := range f.records() {
		if !sameContent(r, Record{Body: r.Body, Key: r.Body, Headers: []Header{{"h", r.Body}}}) {
			t.Errorf("got %v", r)
		}
	}
}

func TestAConsumerCommitsWhatPrecededItsEnd(t *testing.T) {
	own := errors.New("the handler's own")
	large := Output{"log", Record{Body: make([]byte, MaxRecordBytes)}}
	var scattered []Output
	for i := range MaxCommitParts {
		scattered = append(scattered, Output{Log: fmt.Sprint(i)})
	}
	for name, end := range map[string]struct {
		outputs   []Output
		err, want error
	}{
		"failure": {[]Output{{Log: "log"}}, own, own},
		"name":    {[]Output{{Log: "log"}, {Log: "no good"}}, nil, ErrInvalidArgument},
		"record":  {[]Output{{"log", Record{Key: make([]byte, MaxKeyBytes+1)}}}, nil, ErrTooLarge},
		"bytes":   {slices.Repeat([]Output{large}, 4), nil, ErrTooLarge},
		"records": {slices.Repeat([]Output{{Log: "log"}}, MaxBatchRecords+1), nil, ErrTooLarge},
		"logs":    {scattered, nil, ErrTooLarge},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, true, nil)
			in := f.input("abxc")
			err := in.Consume(f.ctx, "c", ConsumeOptions{}, func(r Record) ([]Output, error) {
				if string(r.Body) == "x" {
					return end.outputs, end.err
				}
				return []Output{{"log", r}}, nil
			})
			if !errors.Is(err, end.want) {
				t.Errorf("got %v", err)
			}
			if f.wantCursor(in, 3); len(f.records()) != 2 {
				t.Errorf("the log has %d records", len(f.records()))
			}
		})
	}
}

func TestCancellingCommitsWhatWasHandled(t *testing.T) {
	onEachTransport(t, nil, func(f *fixture) {
		in := f.input("abc")
		ctx, cancel := context.WithCancel(f.ctx)
		defer cancel()
		wantError(f, in.Consume(ctx, "c", ConsumeOptions{}, func(r Record) ([]Output, error) {
			if r.LSN == 2 {
				cancel()
			}
			return []Output{{"log", r}}, nil
		}), context.Canceled)
		f.wantBodies("ab")
		f.wantCursor(in, 3)
	})
}

func TestOutputsAreCommittedBeforeTheyPassTheLimits(t *testing.T) {
	onEachTransport(t, nil, func(f *fixture) {
		large := Output{"log", Record{Body: make([]byte, MaxRecordBytes)}}
		f.check(f.input("abc").Consume(f.ctx, "c", untilCaughtUp, func(r Record) ([]Output, error) {
			if stored := len(f.records()); r.LSN == 3 && stored != 2 {
				f.Errorf("%d outputs were committed", stored)
			}
			return []Output{large, large}, nil
		}))
		if stored := len(f.records()); stored != 6 {
			f.Errorf("the log has %d records", stored)
		}
	})
}

func TestASlowHandlersWorkIsCommittedAsItGoes(t *testing.T) {
	f := newFixture(t, true, nil)
	in := f.input("ab")
	f.check(in.Consume(f.ctx, "c", untilCaughtUp, func(r Record) ([]Output, error) {
		if r.LSN == 1 {
			time.Sleep(commitPeriod)
		} else {
			f.wantCursor(in, 2)
		}
		return nil, nil
	}))
}

// The first attempt lands after its deadline, so the second meets a conflict.
func TestAConsumerKnowsItsOwnLateCommit(t *testing.T) {
	onEachTransport(t, nil, func(f *fixture) {
		f.input("a")
		client := f.connect(f.address, &Options{Timeout: 500 * time.Millisecond})
		handling, paused, ended := make(chan struct{}), make(chan struct{}), make(chan error, 1)
		f.ok(client.Log("log").Append(f.ctx, []byte("0")))
		go func() {
			ended <- client.Log("in").Consume(f.ctx, "c", untilCaughtUp, func(r Record) ([]Output, error) {
				close(handling)
				<-paused
				return []Output{{"log", r}}, nil
			})
		}()
		<-handling
		f.daemon.Pause()
		close(paused)
		f.client = client
		f.awaitInFlight(2)
		f.daemon.Resume()
		f.check(<-ended)
		f.wantBodies("0a")
	})
}
