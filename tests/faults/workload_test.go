package faults

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"firmlog.dev/firmlog"
)

const (
	// The log of one pipelined writer, which keeps the journal and retention busy.
	streamLog      = "stream"
	streamLogBytes = 24 << 20
)

func logName(index int) string { return fmt.Sprint("log", index) }

func streamRecord(lsn uint64) []byte { return bytes.Repeat(fmt.Appendf(nil, "%015d ", lsn), 64) }

// A workload is the clients. Checking takes memory in the square of a history's
// length, so they all move to a new log now and then.
type workload struct {
	t       *testing.T
	start   time.Time
	current atomic.Int32 // The index of the log in use.
	ending  atomic.Bool
	workers sync.WaitGroup

	mutex     sync.Mutex
	histories []history // By index.
	streamed  uint64    // Valid after finish.
}

func startWorkload(g *group, seed uint64, logs int) *workload {
	w := &workload{t: g.t, histories: make([]history, logs)}
	create := func(name string, settings firmlog.Settings) {
		g.await("a log to be created", func(ctx context.Context) error {
			if _, err := g.client.Log(name).Create(ctx, settings); !errors.Is(err, firmlog.ErrLogExists) {
				return err
			}
			return nil
		})
	}
	create(streamLog, firmlog.Settings{MaxBytes: streamLogBytes})
	for i := range logs {
		create(logName(i), firmlog.Settings{})
	}
	g.awaitWhole()
	writer, err := g.connect().Log(streamLog).NewWriter(g.t.Context(), firmlog.WriterOptions{})
	if err != nil {
		g.t.Fatal(err)
	}

	shared := g.connect()
	callers := []caller{&library{client: shared}, &library{client: shared}, &library{client: g.connect()},
		&library{client: g.connect(), producer: "first"}, &library{client: g.connect(), producer: "second"}}
	for _, m := range g.members {
		callers = append(callers, &pinned{endpoint: m.endpoint()}, &pinned{endpoint: m.endpoint()},
			&pinned{endpoint: m.endpoint(), allowStale: true})
	}
	w.start = time.Now()
	g.t.Cleanup(w.finish)
	w.workers.Go(func() { w.stream(writer) })
	for id, c := range callers {
		w.workers.Go(func() { w.work(id, c, rand.New(rand.NewPCG(seed, uint64(id+1)))) })
	}
	return w
}

func (w *workload) finish() {
	w.ending.Store(true)
	w.workers.Wait()
}

// stream appends about 1 MB a second, and must get through every fault unharmed.
func (w *workload) stream(writer *firmlog.Writer) {
	for ; !w.ending.Load(); time.Sleep(20 * time.Millisecond) {
		if err := w.burst(writer); err != nil {
			if w.t.Context().Err() == nil {
				w.t.Errorf("%s the pipelined writer failed: %v", now(), err)
			}
			return
		}
	}
}

func (w *workload) burst(writer *firmlog.Writer) error {
	ctx, cancel := context.WithTimeout(w.t.Context(), 2*patience)
	defer cancel()
	var pending [32]firmlog.Pending
	for i := range pending {
		pending[i] = writer.AppendAsync(ctx, streamRecord(w.streamed+uint64(i)+1))
	}
	for _, p := range pending {
		result, err := p.Wait(ctx)
		if err != nil {
			return err
		}
		if w.streamed++; result.LastLSN != w.streamed {
			return fmt.Errorf("its record %d got the LSN %d", w.streamed, result.LastLSN)
		}
	}
	return nil
}

func (w *workload) work(id int, c caller, random *rand.Rand) {
	p, isPinned := c.(*pinned)
	if isPinned {
		defer p.close()
	}
	seen := map[int]uint64{} // Each log's next LSN, when last told.
	for serial := 0; !w.ending.Load(); serial++ {
		index := int(w.current.Load())
		o := operation{client: id, kind: readCall}
		if choice := random.IntN(4); isPinned && p.allowStale {
			o.kind = staleReadCall
		} else if choice < 2 {
			o.kind = appendCall
			for i := range 1 + random.IntN(3) {
				o.records = append(o.records, fmt.Sprintf("%d.%d.%d", id, serial, i))
			}
			if choice == 0 {
				o.expected = max(seen[index], 1)
			}
		}
		// The library gets time to carry a call through a fail-over, but not always.
		limit := 50 + random.IntN(4000)
		if isPinned {
			limit /= 5
		}
		ctx, cancel := context.WithTimeout(w.t.Context(), time.Duration(limit)*time.Millisecond)
		err := w.perform(ctx, c, logName(index), &o, uint64(random.IntN(4)))
		cancel()
		if err == nil || o.kind == appendCall {
			o.gap = errors.Is(err, firmlog.ErrSequenceGap)
			w.mutex.Lock()
			w.histories[index].operations = append(w.histories[index].operations, o)
			w.mutex.Unlock()
		}
		if o.next != 0 {
			seen[index] = o.next
		}
		// After a conflict it hurries, or a condition would seldom hold.
		if o.outcome != conflict {
			time.Sleep(time.Duration(random.IntN(40)) * time.Millisecond)
		}
	}
}

// The failures that a fault may cause. A named producer's late batch can take
// the sequence that its next writer uses. For gaps, see checkGaps.
var excusable = []firmlog.Reason{
	firmlog.ErrUnavailable, firmlog.ErrDeadlineExceeded, firmlog.ErrCancelled, firmlog.ErrConflict,
	firmlog.ErrNotLeader, firmlog.ErrTooFewReplicas, firmlog.ErrSequenceReused, firmlog.ErrSequenceGap,
}

// checkGaps allows a gap in a sequence only where the first two callers share a
// producer, and the other's append ran out of time, unstored, ahead of this one.
func checkGaps(t *testing.T, log string, h history) {
	for _, o := range h.operations {
		explains := func(other operation) bool {
			return other.client == 1-o.client && other.outcome == unknown && !other.gap &&
				other.call < o.ret && o.call < other.ret && !slices.Contains(h.final, other.records[0])
		}
		if o.gap && (o.outcome != unknown || !slices.ContainsFunc(h.operations, explains)) {
			t.Errorf("%s: nothing explains the gap in its sequence: %v", log, o)
		}
	}
}

// perform makes the call, and fills in its times and its answer.
func (w *workload) perform(ctx context.Context, c caller, log string, o *operation, count uint64) (err error) {
	o.call = time.Since(w.start)
	if o.kind == appendCall {
		o.next, err = c.append(ctx, log, o.records, o.expected)
		o.next++
	} else {
		o.records, o.next, err = c.read(ctx, log, count)
	}
	o.ret = time.Since(w.start)
	failure, failed := errors.AsType[*firmlog.Error](err)
	if !failed {
		if o.kind != appendCall && uint64(len(o.records)) < min(count, o.next-1) {
			w.t.Errorf("%s %s: asked for %d records: %v", now(), log, count, o)
		}
		return nil
	}
	switch o.next = 0; {
	case failure.Outcome != firmlog.ErrNotWritten:
		o.outcome = unknown
	case failure.Reason == firmlog.ErrConflict:
		o.outcome, o.next = conflict, failure.Actual
	default:
		o.outcome = refused
	}
	if !slices.Contains(excusable, failure.Reason) {
		w.t.Errorf("%s %s: %v: %v", now(), log, o, err)
	}
	return err
}
