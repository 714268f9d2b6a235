package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"firmlog.dev/firmlog"
)

const maxLoadRecords = 1_000_000

// An appender is a Log or a Writer.
type appender interface {
	AppendBatch(context.Context, firmlog.Batch) (firmlog.Result, error)
	AppendBatchAsync(context.Context, firmlog.Batch) firmlog.Pending
}

// pipeline appends what next gives until that is nil, with at most window calls
// unanswered, and returns how many calls it made.
func pipeline(ctx context.Context, to appender, window int, next func(call int) []firmlog.Record) (calls int, err error) {
	pending := make([]firmlog.Pending, window)
	for ; ; calls++ {
		if calls >= window {
			if _, err := pending[calls%window].Wait(ctx); err != nil {
				return calls, err
			}
		}
		records := next(calls)
		if records == nil {
			break
		}
		pending[calls%window] = to.AppendBatchAsync(ctx, firmlog.Batch{Records: records})
	}
	for _, p := range pending[:min(calls, window)] {
		if _, err := p.Wait(ctx); err != nil {
			return calls, err
		}
	}
	return calls, nil
}

type load struct {
	threads  sync.WaitGroup
	stopping atomic.Bool
	counts   []int
	failures []error
}

func startLoad(log firmlog.Log, r *request) *load {
	l := &load{counts: make([]int, r.Threads), failures: make([]error, r.Threads)}
	for thread := range r.Threads {
		l.threads.Add(1)
		go func() {
			defer l.threads.Done()
			l.counts[thread], l.failures[thread] = l.run(log, r, thread)
		}()
	}
	return l
}

func (l *load) run(log firmlog.Log, r *request, thread int) (count int, err error) {
	ctx := context.Background()
	var to appender = log
	if r.UseWriter {
		if to, err = log.NewWriter(ctx, firmlog.WriterOptions{}); err != nil {
			return 0, err
		}
	}
	return pipeline(ctx, to, r.Window, func(call int) []firmlog.Record {
		if l.stopping.Load() || call == maxLoadRecords {
			return nil
		}
		return []firmlog.Record{{Body: fmt.Appendf(nil, "%s %d %d", r.Load, thread, call)}}
	})
}

func (l *load) stop() (object, error) {
	l.stopping.Store(true)
	l.threads.Wait()
	return object{"counts": l.counts}, cmp.Or(l.failures...)
}

func bench(ctx context.Context, client *firmlog.Client, r *request) (object, error) {
	log := client.Log(r.Log).WithID(r.LogID)
	body := slices.Repeat([]byte("x"), r.Size)
	records := make([]firmlog.Record, 0, r.Batch)
	build := func() []firmlog.Record {
		records = records[:0]
		for range r.Batch {
			records = append(records, firmlog.Record{Body: body})
		}
		return records
	}
	start, duration := time.Now(), milliseconds(r.DurationMs)
	if r.Window > 1 {
		calls, err := pipeline(ctx, log, r.Window, func(int) []firmlog.Record {
			if time.Since(start) >= duration {
				return nil
			}
			return build()
		})
		return object{"records": calls * r.Batch, "nanos": time.Since(start)}, err
	}

	parts := make([]firmlog.CommitAppend, r.Parts)
	for i := range parts {
		parts[i].Log = fmt.Sprint(r.Log, "-", i)
	}
	call := func() (err error) {
		if r.Parts == 0 {
			_, err = log.AppendBatch(ctx, firmlog.Batch{Records: build()})
			return err
		}
		for i := range parts {
			parts[i].Records = build()
		}
		_, err = client.Commit(ctx, firmlog.Commit{Appends: parts})
		return err
	}
	var times []time.Duration
	var end time.Duration
	for len(times) == 0 || end < duration {
		begin := time.Since(start)
		if err := call(); err != nil {
			return nil, err
		}
		end = time.Since(start)
		times = append(times, end-begin)
	}
	slices.Sort(times)
	return object{
		"records": len(times) * r.Batch * max(r.Parts, 1), "nanos": end,
		"p50_nanos": times[len(times)/2], "p99_nanos": times[len(times)*99/100],
	}, nil
}
