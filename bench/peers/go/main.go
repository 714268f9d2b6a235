// Command load puts load on NATS JetStream, Valkey or firmlog, through that server's own client.
//
//	load nats|valkey|firmlog HOST:PORT
//	load nats HOST:PORT,HOST:PORT,...   A cluster, with a replica on each server.
//
// It answers each line of standard input with a line of JSON. See ../work.py for both.
package main

import (
	"bufio"
	"encoding/json"
	"fmt"
	"log"
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"sync"
	"syscall"
	"time"
)

const (
	recordBytes = 128
	// Records in one pipelined call. Valkey is fastest with several such calls in flight.
	maxGroup = 256
	// Calls in flight in an open loop. Past it, records wait, and the wait counts.
	maxOpenCalls = 4096
)

// A client is safe for concurrent use.
type client interface {
	// append returns once n more records are acknowledged.
	append(n int) error
	close()
}

// A client that can keep a named position. It returns once that is durable.
type cursorKeeper interface{ moveCursor(name string) error }

type request struct {
	kind                                       string
	clients, threads, depth, batch, logs, rate int
	warmup, seconds                            float64
}

// A meter keeps the latencies of the records that are answered after the warm-up.
type meter struct {
	start, from, end time.Time

	mu    sync.Mutex
	nanos []time.Duration
	last  time.Time
}

func newMeter(r request) *meter {
	start := time.Now()
	from := start.Add(duration(r.warmup))
	return &meter{start: start, from: from, end: from.Add(duration(r.seconds))}
}

// answered notes n records, of which the first was due at due and the rest gap seconds apart.
func (m *meter) answered(due time.Time, n int, gap float64) {
	now := time.Now()
	if now.Before(m.from) {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	for i := range n {
		m.nanos = append(m.nanos, now.Sub(due)-duration(gap*float64(i)))
	}
	m.last = now
}

func (m *meter) result() map[string]float64 {
	if len(m.nanos) == 0 {
		log.Fatal("no append was measured")
	}
	slices.Sort(m.nanos)
	count := float64(len(m.nanos))
	micros := func(share float64) float64 {
		return m.nanos[int(math.Ceil(count*share))-1].Seconds() * 1e6
	}
	return map[string]float64{
		"records_per_second": count / m.last.Sub(m.from).Seconds(),
		"p50_us":             micros(0.5),
		"p99_us":             micros(0.99),
		"p99_9_us":           micros(0.999),
	}
}

func duration(seconds float64) time.Duration { return time.Duration(seconds * 1e9) }

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func closedLoop(clients []client, r request, m *meter) {
	group := min(r.depth, maxGroup)
	var writers sync.WaitGroup
	for i := range r.threads * r.depth / group {
		writers.Go(func() {
			for now := time.Now(); now.Before(m.end); now = time.Now() {
				if c := clients[i%len(clients)]; r.kind == "cursor" {
					check(c.(cursorKeeper).moveCursor(fmt.Sprint("consumer-", i)))
				} else {
					check(c.append(group))
				}
				m.answered(now, group, 0)
			}
		})
	}
	writers.Wait()
}

func openLoop(c client, r request, m *meter) {
	gap := 1 / float64(r.rate)
	slots := make(chan struct{}, maxOpenCalls)
	var calls sync.WaitGroup
	for sent := 0; time.Now().Before(m.end); {
		due := m.start.Add(duration(gap * float64(sent)))
		late := time.Since(due)
		if late < 0 {
			// time.Sleep can run a millisecond over. An interrupted sleep only loops again.
			wait := syscall.NsecToTimespec(-late.Nanoseconds())
			_ = syscall.Nanosleep(&wait, nil)
			continue
		}
		n := min(1+int(late.Seconds()/gap), maxGroup)
		sent += n
		slots <- struct{}{}
		calls.Go(func() {
			check(c.append(n))
			m.answered(due, n, gap)
			<-slots
		})
	}
	calls.Wait()
}

func main() {
	connectors := map[string]func(address string, body []byte) (client, error){
		"nats": connectNATS, "valkey": connectValkey, "firmlog": connectFirmlog,
	}
	if len(os.Args) != 3 || connectors[os.Args[1]] == nil {
		log.Fatal("usage: load nats|valkey|firmlog HOST:PORT")
	}
	body := make([]byte, recordBytes)
	for i := range body {
		body[i] = byte('a' + rand.N(26))
	}
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		var r request
		_, err := fmt.Sscan(lines.Text(), &r.kind, &r.clients, &r.threads, &r.depth, &r.batch,
			&r.logs, &r.rate, &r.warmup, &r.seconds)
		check(err)
		if (r.kind != "append" && r.kind != "cursor") || r.batch != 1 || r.logs != 1 {
			log.Fatalf("cannot do %q: only cursors, and appends of one record, on one log", lines.Text())
		}
		clients := make([]client, r.clients)
		for i := range clients {
			clients[i], err = connectors[os.Args[1]](os.Args[2], body)
			check(err)
		}
		m := newMeter(r)
		if r.rate > 0 {
			openLoop(clients[0], r, m)
		} else {
			closedLoop(clients, r, m)
		}
		for _, c := range clients {
			c.close()
		}
		check(json.NewEncoder(os.Stdout).Encode(m.result()))
	}
}
