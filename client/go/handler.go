package firmlog

import (
	"bytes"
	"cmp"
	"context"
	"log/slog"
)

// HandlerOptions may be left zero.
type HandlerOptions struct {
	slog.HandlerOptions
	// Wait makes each logging call return only once its record is durable.
	Wait bool
}

// NewHandler returns a [slog.Handler] that appends each entry to the log as one
// record, in the form of [slog.JSONHandler] without the newline. The options may
// be nil. It fails if the log does not exist.
//
// An entry is kept even if its context is cancelled. Logging waits while the
// client's buffer is full, for at most [Options.Timeout]. Since a [slog.Logger]
// drops errors, [Client.Flush] and [Client.Close] report the first entry that failed.
func NewHandler(ctx context.Context, log Log, options *HandlerOptions) (slog.Handler, error) {
	// Learning the id now keeps logging from waiting for a daemon that is down.
	ctx, cancel := log.client.connector.limit(ctx)
	defer cancel()
	p := log.client.pipeline
	p.mu.Lock()
	err := p.findLane(ctx, &log, never)
	p.mu.Unlock()
	if err != nil {
		return nil, err
	}
	options = cmp.Or(options, &HandlerOptions{})
	return handler{slog.NewJSONHandler(entryWriter{log}, &options.HandlerOptions), options.Wait}, nil
}

// An entryWriter appends each entry that a JSONHandler writes. That holds a lock
// meanwhile, so the waiting is left to Handle, and concurrent entries share a batch.
type entryWriter struct{ log Log }

// underWay carries an append out through the JSONHandler, as its writer's error.
type underWay struct{ Pending }

func (underWay) Error() string { return "the append is under way" }

func (w entryWriter) Write(entry []byte) (int, error) {
	return len(entry), underWay{w.log.AppendAsync(context.Background(), bytes.TrimSuffix(entry, []byte("\n")))}
}

type handler struct {
	json slog.Handler
	wait bool
}

func (h handler) Handle(ctx context.Context, entry slog.Record) error {
	err := h.json.Handle(ctx, entry)
	pending, ok := err.(underWay)
	if !ok {
		return err
	}
	if !h.wait && !pending.batch.done.Load() {
		return nil
	}
	_, err = pending.Wait(context.Background())
	return err
}

func (h handler) Enabled(ctx context.Context, level slog.Level) bool {
	return h.json.Enabled(ctx, level)
}

func (h handler) WithAttrs(attrs []slog.Attr) slog.Handler {
	h.json = h.json.WithAttrs(attrs)
	return h
}

func (h handler) WithGroup(name string) slog.Handler {
	h.json = h.json.WithGroup(name)
	return h
}
