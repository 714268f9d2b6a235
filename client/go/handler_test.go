//go:build linux

package firmlog

import (
	"context"
	"encoding/json"
	"log/slog"
	"strings"
	"testing"
	"testing/slogtest"
	"time"
)

func (f *fixture) newHandler(options *HandlerOptions) slog.Handler {
	f.Helper()
	h, err := NewHandler(f.ctx, f.log, options)
	f.check(err)
	return h
}

func TestTheHandlerKeepsSlogsRules(t *testing.T) {
	onEachTransport(t, nil, func(f *fixture) {
		f.check(slogtest.TestHandler(f.newHandler(nil), func() (entries []map[string]any) {
			f.check(f.client.Flush(f.ctx))
			for _, r := range f.records() {
				var entry map[string]any
				f.check(json.Unmarshal(r.Body, &entry))
				entries = append(entries, entry)
			}
			return entries
		}))
	})
}

func TestLoggingOutlastsTheDaemonAndItsContext(t *testing.T) {
	f := newFixture(t, true, nil)
	logger := slog.New(f.newHandler(nil))
	f.killAndAwaitLoss()
	ctx, cancel := context.WithCancel(f.ctx)
	cancel()
	logger.InfoContext(ctx, "kept")
	logger.Debug("below the level")
	f.daemon.Restart()
	f.check(f.client.Flush(f.ctx))
	if records := f.records(); len(records) != 1 || !strings.HasSuffix(string(records[0].Body), `"msg":"kept"}`) {
		t.Errorf("the log has %v", records)
	}
}

func TestTheHandlerReportsFailures(t *testing.T) {
	f := newFixture(t, true, nil)
	wantError(t, errOf(NewHandler(f.ctx, f.client.Log("missing"), nil)), ErrLogNotFound)

	slog.New(f.newHandler(nil)).Info(strings.Repeat("x", MaxRecordBytes))
	wantError(t, f.client.Flush(f.ctx), ErrTooLarge)

	waiting := f.newHandler(&HandlerOptions{Wait: true})
	entry := slog.NewRecord(time.Now(), slog.LevelInfo, "", 0)
	f.check(waiting.Handle(f.ctx, entry))
	f.ok(f.log.Fence(f.ctx))
	wantError(t, waiting.Handle(f.ctx, entry), ErrFenced)
}
