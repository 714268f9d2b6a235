//go:build linux

package firmlog

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
)

// Small parts have results that are larger than they are, which must not spill
// into a neighbour's room on the ring.
func TestConcurrentCommitsGetTheirOwnResults(t *testing.T) {
	onEachTransport(t, nil, func(f *fixture) {
		var parts []CommitAppend
		var ids []uint64
		for i := range MaxCommitParts {
			info, err := f.client.Log(fmt.Sprint(i)).Create(f.ctx, Settings{})
			f.check(err)
			parts, ids = append(parts, CommitAppend{Log: info.Name, Batch: Batch{Records: []Record{{}}}}), append(ids, info.ID)
		}
		var goroutines sync.WaitGroup
		defer goroutines.Wait()
		for _, count := range []int{1, 2, 7, 30, MaxCommitParts} {
			goroutines.Add(1)
			go func() {
				defer goroutines.Done()
				for range 20 {
					results, err := f.client.Commit(f.ctx, Commit{Appends: parts[:count]})
					if !slices.EqualFunc(results, ids[:count], func(r Result, id uint64) bool { return r.LogID == id && r.LastLSN > 0 }) {
						f.Errorf("%d parts gave %v, %v", count, results, err)
					}
				}
			}()
		}
	})
}

func TestACommitThatCannotBeSentFailsAlone(t *testing.T) {
	onEachTransport(t, nil, func(f *fixture) {
		small := CommitAppend{Log: "log", Batch: Batch{Records: []Record{{Body: []byte("a")}}}}
		large := CommitAppend{Log: "log", Batch: Batch{Records: []Record{{Body: make([]byte, MaxRecordBytes)}}}}
		for _, bad := range []struct {
			commit Commit
			reason Reason
		}{
			{Commit{}, ErrInvalidArgument},
			{Commit{Appends: []CommitAppend{{Log: "\xff", Batch: small.Batch}}}, ErrInvalidArgument},
			{Commit{Cursors: []CommitCursor{{Log: "log", Cursor: "\xff"}}}, ErrInvalidArgument},
			{Commit{Cursors: []CommitCursor{{Log: "log", Cursor: strings.Repeat("x", maxEncodedCommitBytes)}}}, ErrTooLarge},
			{Commit{Appends: slices.Repeat([]CommitAppend{large}, 4)}, ErrTooLarge},
		} {
			wantError(f, errOf(f.client.Commit(f.ctx, bad.commit)), bad.reason, ErrNotWritten)
		}
		f.ok(f.client.Commit(f.ctx, Commit{Appends: []CommitAppend{small}}))
		f.wantBodies("a")
	})
}
