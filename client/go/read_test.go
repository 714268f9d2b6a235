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

func TestAFollowingReadResumesWithinItsLimit(t *testing.T) {
	f := newFixture(t, false, nil)
	f.ok(f.log.Append(f.ctx, nil))
	var lsns []uint64
	for r, err := range f.log.Read(f.ctx, ReadOptions{Start: Last(1), Follow: true, Limit: 3}) {
		f.check(err)
		lsns = append(lsns, r.LSN)
		f.daemon.Restart()
		f.ok(f.log.Append(f.ctx, nil))
	}
	if !slices.Equal(lsns, []uint64{1, 2, 3}) {
		t.Errorf("read %v", lsns)
	}
}

func TestAnErrorEndsTheLoop(t *testing.T) {
	f := newFixture(t, false, nil)
	f.ok(f.log.Append(f.ctx, nil))
	ctx, cancel := context.WithCancel(f.ctx)
	defer cancel()
	var errs []error
	for batch, err := range f.log.ReadBatches(ctx, ReadOptions{Follow: true}) {
		if err != nil {
			errs = append(errs, err)
		} else if batch.CaughtUp && batch.NextLSN == 2 {
			cancel()
		}
	}
	if len(errs) != 1 {
		t.Fatalf("got the errors %v", errs)
	}
	wantError(t, errs[0], context.Canceled)
}

func TestAReadCanBeRangedOverTwice(t *testing.T) {
	f := newFixture(t, false, nil)
	f.ok(f.log.AppendBatch(f.ctx, Batch{Records: make([]Record, 3)}))
	// Neither time fits in 64 bits of nanoseconds.
	records := f.log.Read(f.ctx, ReadOptions{Start: Since(time.Time{}), Until: time.Now().AddDate(400, 0, 0), Limit: 2})
	var lsns []uint64
	for range 2 {
		for r, err := range records {
			f.check(err)
			lsns = append(lsns, r.LSN)
		}
	}
	if !slices.Equal(lsns, []uint64{1, 2, 1, 2}) {
		t.Errorf("read %v", lsns)
	}
}

func TestLogsCrossesPages(t *testing.T) {
	f := newFixture(t, false, nil)
	var want, got []string
	for i := range 1002 {
		want = append(want, fmt.Sprintf("n%04d", i))
		f.ok(f.client.Log(want[i]).Create(f.ctx, Settings{}))
	}
	for info, err := range f.client.Logs(f.ctx, "n") {
		f.check(err)
		if got = append(got, info.Name); len(got) == 1001 {
			break
		}
	}
	if !slices.Equal(got, want[:1001]) {
		t.Errorf("listed %d logs", len(got))
	}
}

func TestMaxAgeIsNeverRoundedToNoLimit(t *testing.T) {
	f := newFixture(t, false, nil)
	age := time.Millisecond
	info, err := f.log.Update(f.ctx, SettingsUpdate{MaxAge: &age})
	if f.check(err); info.Settings.MaxAge != time.Second {
		t.Errorf("MaxAge is %v", info.Settings.MaxAge)
	}
	age = -time.Second
	wantError(t, errOf(f.log.Update(f.ctx, SettingsUpdate{MaxAge: &age})), ErrInvalidArgument)
}

func TestAFilterThatCannotBeSentOrTestsNothingIsRefused(t *testing.T) {
	f := newFixture(t, false, nil)
	for i, filter := range []Filter{{}, Regex("\xff"), HasHeader("\xff"), KeyIs(nil).IgnoreCase()} {
		var failure error
		for _, err := range f.log.Read(f.ctx, ReadOptions{Filters: []Filter{filter}}) {
			failure = err
		}
		if !errors.Is(failure, ErrInvalidArgument) {
			t.Errorf("filter %d gave %v", i, failure)
		}
	}
}
