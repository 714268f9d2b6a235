package main

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"firmlog.dev/firmlog"
)

type worker struct {
	outputs    []string
	stop       context.CancelFunc
	openGate   func()
	gate, done chan struct{}
	err        error

	mu            sync.Mutex
	calls         []object
	callsOf       map[uint64]int // By LSN.
	running, lost int
}

func startWorker(log firmlog.Log, r *request) *worker {
	ctx, stop := context.WithCancel(context.Background())
	w := &worker{
		outputs: r.Outputs, stop: stop, gate: make(chan struct{}), done: make(chan struct{}),
		calls: []object{}, callsOf: map[uint64]int{},
	}
	w.openGate = sync.OnceFunc(func() { close(w.gate) })
	options := firmlog.WorkOptions{Concurrency: r.Concurrency, Prefetch: r.Prefetch, UntilEmpty: r.UntilEmpty, Name: r.Name}
	go func() {
		defer close(w.done)
		// A graceful stop returns its context's error, and is no failure.
		if err := log.Work(ctx, r.Queue, options, w.handle); ctx.Err() == nil || !errors.Is(err, context.Canceled) {
			w.err = err
		}
	}()
	return w
}

// begin returns the word that this call obeys.
func (w *worker) begin(d firmlog.Delivery) string {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.calls = append(w.calls, object{"lsn": d.LSN, "attempt": d.Attempt})
	w.running++
	w.callsOf[d.LSN]++
	if words := strings.Split(string(d.Body), " "); w.callsOf[d.LSN] <= len(words) {
		return words[w.callsOf[d.LSN]-1]
	}
	return ""
}

func (w *worker) add(counter *int, change int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	*counter += change
}

func (w *worker) handle(ctx context.Context, d firmlog.Delivery) (outputs []firmlog.Output, _ error) {
	defer w.add(&w.running, -1)
	switch w.begin(d) {
	case "fail":
		return nil, errors.New("boom")
	case "delay":
		return nil, firmlog.RetryAfter(time.Minute, errors.New("later"))
	case "soon":
		return nil, firmlog.RetryAfter(0, errors.New("again"))
	case "release":
		return nil, firmlog.Release()
	case "reject":
		return nil, firmlog.Reject(errors.New("bad"))
	case "huge":
		d.Record = firmlog.Record{Body: make([]byte, 5<<20)}
	case "hang":
		<-w.gate
	case "wait":
		select {
		case <-w.gate:
		case <-ctx.Done():
			w.add(&w.lost, 1)
		}
	}
	for _, name := range w.outputs {
		outputs = append(outputs, firmlog.Output{Log: name, Record: d.Record})
	}
	return outputs, nil
}

func (w *worker) watch() object {
	w.mu.Lock()
	defer w.mu.Unlock()
	return object{"calls": slices.Clone(w.calls), "running": w.running, "lost": w.lost}
}

func (w *worker) end() error {
	<-w.done
	return w.err
}
