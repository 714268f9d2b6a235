// Command load puts load on NATS JetStream, Valkey or firmlog, through that server's own client.
//
//	load nats|valkey|firmlog HOST:PORT
//	load nats|firmlog HOST:PORT,HOST:PORT,...   A group, with a replica on each server.
//	load valkey|firmlog HOST:PORT CERTIFICATE   With TLS.
//
// It answers each line of standard input with a line of JSON. See ../work.py for both. Before
// that it prints "mark" twice: as the measured time begins, and as it ends.
package main

import (
	"bufio"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"math"
	"math/rand/v2"
	"os"
	"runtime"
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

// A target says how to make a client.
type target struct {
	address string
	tls     *tls.Config // Or nil.
	body    []byte
	// Whether the client will have only one call in flight.
	lone bool
}

type request struct {
	kind                                       string
	clients, threads, depth, batch, logs, rate int
	warmup, seconds                            float64
	records                                    int // Only in work on a queue, and then not always.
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
// It returns the time.
func (m *meter) answered(due time.Time, n int, gap float64) time.Time {
	now := time.Now()
	if now.Before(m.from) {
		return now
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	for i := range n {
		m.nanos = append(m.nanos, now.Sub(due)-duration(gap*float64(i)))
	}
	m.last = now
	return now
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
			for now := time.Now(); now.Before(m.end); now = m.answered(now, group, 0) {
				if c := clients[i%len(clients)]; r.kind == "cursor" {
					check(c.(cursorKeeper).moveCursor(fmt.Sprint("consumer-", i)))
				} else {
					check(c.append(group))
				}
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

func trusting(certificate string) *tls.Config {
	text, err := os.ReadFile(certificate)
	check(err)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(text)
	return &tls.Config{RootCAs: roots}
}

// measure makes its own connections, so that none is left to disturb another system's round.
func measure(connect func(target) (client, error), to target, r request) map[string]float64 {
	to.lone = r.threads*r.depth == r.clients
	clients := make([]client, r.clients)
	var work sync.WaitGroup
	for i := range clients {
		c, err := connect(to)
		check(err)
		defer c.close()
		clients[i] = c
		// A client's first append may have more to do.
		work.Go(func() { check(c.append(1)) })
	}
	work.Wait()
	runtime.GC()

	m := newMeter(r)
	work.Go(func() {
		for _, at := range []time.Time{m.from, m.end} {
			time.Sleep(time.Until(at))
			fmt.Println("mark")
		}
	})
	if r.rate > 0 {
		openLoop(clients[0], r, m)
	} else {
		closedLoop(clients, r, m)
	}
	work.Wait()
	return m.result()
}

func main() {
	connectors := map[string]func(target) (client, error){
		"nats": connectNATS, "valkey": connectValkey, "firmlog": connectFirmlog,
	}
	if len(os.Args) < 3 || connectors[os.Args[1]] == nil {
		log.Fatal("usage: load nats|valkey|firmlog HOST:PORT [CERTIFICATE]")
	}
	to := target{address: os.Args[2], body: make([]byte, recordBytes)}
	if len(os.Args) > 3 {
		to.tls = trusting(os.Args[3])
	}
	for i := range to.body {
		to.body[i] = byte('a' + rand.N(26))
	}
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		var r request
		const leastFields = 9
		fields, err := fmt.Sscan(lines.Text(), &r.kind, &r.clients, &r.threads, &r.depth, &r.batch,
			&r.logs, &r.rate, &r.warmup, &r.seconds, &r.records)
		if !errors.Is(err, io.EOF) || fields < leastFields {
			check(err)
		}
		run := measure
		if r.kind != "append" && r.kind != "cursor" {
			run = measureQueue
		} else if r.batch != 1 || r.logs != 1 {
			log.Fatalf("cannot do %q: only appends of one record, on one log", lines.Text())
		}
		check(json.NewEncoder(os.Stdout).Encode(run(connectors[os.Args[1]], to, r)))
	}
}
