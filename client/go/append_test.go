//go:build linux

package firmlog

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
)

func sameContent(a, b Record) bool {
	return bytes.Equal(a.Body, b.Body) && bytes.Equal(a.Key, b.Key) &&
		slices.EqualFunc(a.Headers, b.Headers, func(a, b Header) bool {
			return a.Name == b.Name && bytes.Equal(a.Value, b.Value)
		})
}

// Sizes are spread over their logarithms, to cross every width of a length.
func randomRecord(random *rand.Rand) Record {
	source := rand.NewChaCha8([32]byte{byte(random.Uint32()), byte(random.Uint32())})
	some := func(bits int) []byte {
		data := make([]byte, random.IntN(1<<random.IntN(bits+1)))
		source.Read(data)
		return data
	}
	r := Record{Body: some(18), Key: some(8)}
	for i := range random.IntN(3) {
		r.Headers = append(r.Headers, Header{fmt.Sprint("h", i), some(16)})
	}
	return r
}

// There is enough in flight to fill the ring's arena and wrap round it.
func TestRecordsComeBackAsTheyWent(t *testing.T) {
	onEachTransport(t, nil, func(f *fixture) {
		random := rand.New(rand.NewPCG(1, 2))
		largest := Record{Body: make([]byte, MaxRecordBytes)}
		var sent []Record
		for call := range 300 {
			records := []Record{largest, largest, largest}
			if call%100 != 50 {
				records = nil
				for range 1 + random.IntN(4) {
					records = append(records, randomRecord(random))
				}
			}
			f.log.AppendBatchAsync(f.ctx, Batch{Records: records})
			sent = append(sent, records...)
		}
		f.check(f.client.Flush(f.ctx))
		if !slices.EqualFunc(sent, f.records(), sameContent) {
			f.Error("the log differs from what was appended")
		}
	})
}

func TestTheCallerMayReuseItsBuffer(t *testing.T) {
	onEachTransport(t, nil, func(f *fixture) {
		f.ok(f.log.Append(f.ctx, []byte("a")))
		f.killAndAwaitLoss()
		for body := []byte("b"); body[0] <= 'd'; body[0]++ {
			f.log.AppendAsync(f.ctx, body)
		}
		f.daemon.Restart()
		f.check(f.client.Flush(f.ctx))
		f.wantBodies("abcd")
	})
}

// Blocking, pipelined and failing calls share a session through crashes.
func TestEachGoroutineLearnsItsOwnLSNs(t *testing.T) {
	onEachTransport(t, nil, func(f *fixture) {
		var goroutines sync.WaitGroup
		var stored sync.Map
		var count atomic.Int64
		var stop atomic.Bool
		defer goroutines.Wait()
		defer stop.Store(true)
		note := func(body string, result Result, err error) {
			if err != nil {
				f.Error(err)
			}
			stored.Store(result.FirstLSN, body)
			count.Add(1)
		}
		for g := range 12 {
			w := f.newWriter(WriterOptions{})
			goroutines.Add(1)
			go func() {
				defer goroutines.Done()
				for i := 0; !stop.Load() && !f.Failed(); i++ {
					body := fmt.Sprint(g, " ", i)
					switch g % 4 {
					case 0:
						result, err := f.log.Append(f.ctx, []byte(body))
						note(body, result, err)
					case 1:
						result, err := w.Append(f.ctx, []byte(body))
						note(body, result, err)
					case 2:
						pending := f.log.AppendAsync(f.ctx, []byte(body))
						<-pending.Done()
						result, err := pending.Wait(f.ctx)
						note(body, result, err)
					case 3:
						_, err := f.log.AppendBatch(f.ctx, Batch{Records: []Record{{}}, ExpectedNextLSN: 1 << 60})
						if !errors.Is(err, ErrConflict) || !errors.Is(err, ErrNotWritten) {
							f.Errorf("a wrong condition gave %v", err)
						}
					}
				}
			}()
		}
		for round := range 5 {
			if round > 0 {
				f.daemon.Restart()
			}
			target := count.Load() + 500
			f.eventually("appends went on", func() bool { return count.Load() >= target || f.Failed() })
		}
		stop.Store(true)
		goroutines.Wait()

		records := f.records()
		if int64(len(records)) != count.Load() {
			f.Errorf("%d appends made %d records", count.Load(), len(records))
		}
		for _, r := range records {
			if want, _ := stored.Load(r.LSN); want != string(r.Body) {
				f.Fatalf("record %d is %q, but that LSN was given for %q", r.LSN, r.Body, want)
			}
		}
	})
}

// Each refusal settles its own writer's batches, wherever they are in the queue.
func TestInterleavedWritersAreSettledByAFence(t *testing.T) {
	f := newFixture(t, true, nil)
	writers := []*Writer{f.newWriter(WriterOptions{}), f.newWriter(WriterOptions{})}
	f.ok(f.log.Fence(f.ctx))
	f.daemon.Pause()
	for i := range 6 {
		writers[i%2].AppendAsync(f.ctx, []byte("x"))
	}
	f.awaitInFlight(6)
	f.daemon.Restart()
	for _, w := range writers {
		wantError(t, w.Flush(f.ctx), ErrFenced, ErrNotWritten)
		if p := w.Progress(); p.NotWritten != 3 {
			t.Errorf("the progress is %+v", p)
		}
	}
}

// A daemon that has forgotten a quiet client sees one that it never knew.
func TestAForgottenClientGoesOnUnseen(t *testing.T) {
	onEachTransport(t, nil, func(f *fixture) {
		w := f.newWriter(WriterOptions{})
		f.ok(w.Append(f.ctx, []byte("a")))
		f.awaitPipeline("it has another id", func(p *pipeline) bool {
			p.queue.clientID[0]++
			return true
		})
		w.AppendAsync(f.ctx, []byte("b"))
		f.ok(w.Append(f.ctx, []byte("c")))
		f.wantBodies("abc")
	})
}

func TestAtMostOnceDoesNotSendAgain(t *testing.T) {
	onEachTransport(t, &Options{AtMostOnce: true, Spin: -1}, func(f *fixture) {
		f.ok(f.log.Append(f.ctx, []byte("a")))
		f.daemon.Pause()
		pending := f.log.AppendAsync(f.ctx, []byte("x"))
		f.awaitInFlight(1)
		f.daemon.Restart()
		wantError(f, errOf(pending.Wait(f.ctx)), ErrUnavailable, ErrOutcomeUnknown)
		f.ok(f.log.Append(f.ctx, []byte("b")))
		f.wantBodies("ab")
	})
}

func TestErrorsSuitPackageErrors(t *testing.T) {
	onEachTransport(t, nil, func(f *fixture) {
		f.ok(f.log.Append(f.ctx, nil))
		_, err := f.log.AppendBatch(f.ctx, Batch{Records: []Record{{}}, ExpectedNextLSN: 1})
		err = fmt.Errorf("wrapped: %w", err)
		wantError(f, err, ErrConflict, ErrNotWritten)
		if errors.Is(err, ErrOutcomeUnknown) || errors.Is(err, ErrInvalidArgument) {
			f.Errorf("%v matches too much", err)
		}
		var e *Error
		if !errors.As(err, &e) || e.Actual != 2 || !strings.HasSuffix(e.Error(), "(conflict, not written)") {
			f.Errorf("got %#v", e)
		}
		wantError(f, errOf(Pending{}.Wait(f.ctx)), ErrInvalidArgument)
	})
}

// Through restarts and a read that is left early, and with appends to flush.
func TestCloseLeavesNothingBehind(t *testing.T) {
	onEachTransport(t, nil, func(f *fixture) {
		f.check(f.client.Close())
		descriptors := func() int {
			entries, err := os.ReadDir("/proc/self/fd")
			f.check(err)
			return len(entries)
		}
		goroutinesBefore, descriptorsBefore := runtime.NumGoroutine(), descriptors()

		client := f.connect(f.address, nil)
		log := client.Log("log")
		var last Pending
		for range 3 {
			f.daemon.Restart()
			f.ok(log.Append(f.ctx, nil))
			for _, err := range log.Read(f.ctx, ReadOptions{Follow: true}) {
				f.check(err)
				break
			}
			last = log.AppendAsync(f.ctx, nil)
		}
		f.check(client.Close())
		f.ok(last.Wait(f.timeout(0)))

		f.eventually("the goroutines ended", func() bool { return runtime.NumGoroutine() <= goroutinesBefore })
		f.eventually("the sockets closed", func() bool { return descriptors() <= descriptorsBefore })
		maps, err := os.ReadFile("/proc/self/maps")
		if f.check(err); bytes.Contains(maps, []byte("memfd:")) {
			f.Error("a ring is still mapped")
		}
	})
}
