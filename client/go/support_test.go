//go:build linux

package firmlog

import (
	"context"
	"errors"
	"testing"
	"time"

	"firmlog.dev/firmlog/firmlogtest"
)

// A fixture is a daemon, a client and an empty log.
type fixture struct {
	*testing.T
	ctx     context.Context
	daemon  *firmlogtest.Daemon
	address string
	client  *Client
	log     Log
}

func onEachTransport(t *testing.T, options *Options, test func(*fixture)) {
	t.Run("grpc", func(t *testing.T) { test(newFixture(t, false, options)) })
	t.Run("ring", func(t *testing.T) { test(newFixture(t, true, options)) })
}

func newFixture(t *testing.T, ring bool, options *Options) *fixture {
	f := &fixture{T: t, ctx: t.Context(), daemon: firmlogtest.Start(t)}
	if f.address = f.daemon.TCP; ring {
		f.address = f.daemon.Ring
	}
	f.client = f.connect(f.address, options)
	f.log = f.client.Log("log")
	f.ok(f.log.Create(f.ctx, Settings{IndexKeys: true}))
	return f
}

func (f *fixture) connect(address string, options *Options) *Client {
	f.Helper()
	client, err := Connect(f.ctx, address, options)
	f.check(err)
	f.Cleanup(func() { client.Shutdown(f.ctx) })
	return client
}

func (f *fixture) check(err error) {
	if err != nil {
		f.Helper()
		f.Fatal(err)
	}
}

func (f *fixture) ok(_ any, err error) {
	f.Helper()
	f.check(err)
}

func errOf(_ any, err error) error { return err }

func wantError(t testing.TB, err error, targets ...error) {
	t.Helper()
	if !errors.As(err, new(*Error)) {
		t.Fatalf("got %#v, want an *Error that is %v", err, targets)
	}
	for _, target := range targets {
		if !errors.Is(err, target) {
			t.Fatalf("got %v, want %v", err, targets)
		}
	}
}

func (f *fixture) records() (records []Record) {
	f.Helper()
	for r, err := range f.log.Read(f.ctx, ReadOptions{}) {
		f.check(err)
		records = append(records, r)
	}
	return records
}

// wantBodies takes the log's bodies, end to end.
func (f *fixture) wantBodies(want string) {
	f.Helper()
	var got []byte
	for _, r := range f.records() {
		got = append(got, r.Body...)
	}
	if string(got) != want {
		f.Fatalf("the log has %q, want %q", got, want)
	}
}

func (f *fixture) eventually(what string, holds func() bool) {
	f.Helper()
	for giveUp := time.Now().Add(30 * time.Second); !holds(); time.Sleep(time.Millisecond) {
		if time.Now().After(giveUp) {
			f.Fatalf("waited in vain until %s", what)
		}
	}
}

// awaitPipeline lets a test act at an exact point in an append's life.
func (f *fixture) awaitPipeline(what string, holds func(*pipeline) bool) {
	f.Helper()
	f.eventually(what, func() bool {
		f.client.pipeline.mu.Lock()
		defer f.client.pipeline.mu.Unlock()
		return holds(f.client.pipeline)
	})
}

func (f *fixture) awaitInFlight(batches int) {
	f.Helper()
	f.awaitPipeline("the batches were sent", func(p *pipeline) bool { return p.queue.inFlight == batches })
}

func (f *fixture) killAndAwaitLoss() {
	f.Helper()
	f.daemon.Kill()
	f.awaitPipeline("the session ended", func(p *pipeline) bool { return p.session == nil })
}

func (f *fixture) timeout(after time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(f.ctx, after)
	f.Cleanup(cancel)
	return ctx
}

// start makes a blocking append, and returns what cancels it and gives its error.
func (f *fixture) start(call func(context.Context, []byte) (Result, error), body string) (cancel func() error) {
	ctx, stop := context.WithCancel(f.ctx)
	answer := make(chan error, 1)
	go func() { answer <- errOf(call(ctx, []byte(body))) }()
	return func() error {
		stop()
		return <-answer
	}
}

func (f *fixture) newWriter(options WriterOptions) *Writer {
	f.Helper()
	w, err := f.log.NewWriter(f.ctx, options)
	f.check(err)
	return w
}
