//go:build linux

package firmlog

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"strconv"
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

	waiting := f.newHandler(&HandlerOptions{Wait: true})
	entry := slog.NewRecord(time.Now(), slog.LevelInfo, "", 0)
	f.check(waiting.Handle(f.ctx, entry))
	f.ok(f.log.Fence(f.ctx))
	wantError(t, waiting.Handle(f.ctx, entry), ErrFenced)
	wantError(t, f.client.Flush(f.ctx), ErrFenced)

	reports := f.catchReports()
	slog.New(f.newHandler(nil)).Info("refused")
	wantError(t, f.client.Flush(f.ctx), ErrFenced)
	f.check(f.client.Close())
	if len(reports) != 2 || !strings.Contains(<-reports, "fenced") || !strings.Contains(<-reports, "dropped 1 record:") {
		t.Error("the refusal was not reported with its count")
	}
}

type lines chan string

func (l lines) Write(line []byte) (int, error) {
	l <- string(line)
	return len(line), nil
}

func (f *fixture) catchReports() lines {
	reports := make(lines, 100)
	f.client.spools.reports = reports
	return reports
}

func TestAnOutageIsReportedOnceWithItsCost(t *testing.T) {
	onEachTransport(t, &Options{MaxBufferedBytes: 30_000}, func(f *fixture) {
		reports := f.catchReports()
		logger := slog.New(f.newHandler(nil))
		f.daemon.Pause()
		for i := range 1000 {
			logger.Info(strconv.Itoa(i))
		}
		if notice := <-reports; !strings.Contains(notice, "records are not being stored") {
			f.Errorf("got %q", notice)
		}
		f.daemon.Resume()
		wantError(f, f.client.Flush(f.ctx), ErrLimitReached)
		records := f.records()
		for i, r := range records {
			if !strings.HasSuffix(string(r.Body), fmt.Sprintf(`"msg":"%d"}`, i)) {
				f.Fatalf("record %d is %s", i, r.Body)
			}
		}
		f.check(f.client.Close())
		if want := fmt.Sprintf("dropped %d records:", 1000-len(records)); len(reports) != 1 || !strings.Contains(<-reports, want) {
			f.Errorf("want one report of %q", want)
		}
	})
}

func TestEntriesOutlastTheTimeoutButNotClose(t *testing.T) {
	onEachTransport(t, &Options{Timeout: time.Second}, func(f *fixture) {
		reports := f.catchReports()
		logger := slog.New(f.newHandler(nil))
		f.daemon.Kill()
		logger.Info("kept")
		wantError(f, f.client.Flush(f.ctx), ErrDeadlineExceeded)
		f.daemon.Restart()
		f.eventually("the entry was stored", func() bool { return f.client.Flush(f.ctx) == nil })
		if records := f.records(); len(records) != 1 {
			f.Errorf("the log has %v", records)
		}
		f.daemon.Pause()
		logger.Info("lost")
		logger.Info("lost")
		wantError(f, f.client.Shutdown(f.timeout(10*time.Millisecond)), ErrDeadlineExceeded)
		for len(reports) > 1 {
			<-reports
		}
		if report := <-reports; !strings.Contains(report, "dropped 2 records") {
			f.Errorf("got %q", report)
		}
	})
}
