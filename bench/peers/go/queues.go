package main

import (
	"context"
	"encoding/binary"
	"fmt"
	"log"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	queueName = "workers"
	fillGroup = 1000
)

// A queueClient is one connection to a system that shares records among workers.
type queueClient interface {
	client
	// appendNumbered adds the records [first, first+n), where the stream's first is 0.
	appendNumbered(first, n int) error
	createQueue(first int) error
	// work is one worker, which holds batch records at a time. It returns once the
	// backlog is done, and the server has confirmed all that it has settled.
	work(b *backlog, worker, batch int) error
	// checkAndDeleteQueue fails unless the server has each record as settled, and none as repeated.
	checkAndDeleteQueue(b *backlog) error
}

func numbered(body []byte, number int) []byte {
	body = slices.Clone(body)
	binary.LittleEndian.PutUint64(body, uint64(number))
	return body
}

// A backlog is the end of the stream, which one round works off.
type backlog struct {
	first   int
	handled []atomic.Uint32
	// For the clients that must count for themselves.
	asked, confirmed atomic.Int64
	// Done once all are confirmed.
	unfinished context.Context
	finish     context.CancelFunc
}

func (b *backlog) size() int { return len(b.handled) }

// handle is every system's handler.
func handle[Bytes string | []byte](b *backlog, body Bytes) {
	b.handled[int(binary.LittleEndian.Uint64([]byte(body[:8])))-b.first].Add(1)
}

func (b *backlog) confirm(n int) {
	if b.confirmed.Add(int64(n)) == int64(b.size()) {
		b.finish()
	}
}

// How many records the stream has. Only the main goroutine uses it.
var filled int

func fill(c queueClient, records int) map[string]float64 {
	// One call at a time keeps the numbers in order.
	for end := filled + records; filled < end; {
		n := min(fillGroup, end-filled)
		check(c.appendNumbered(filled, n))
		filled += n
	}
	return map[string]float64{"records": float64(filled)}
}

// drain times the work on the stream's last records, under a new queue.
func drain(clients []queueClient, r request) map[string]float64 {
	b := &backlog{first: filled - r.records, handled: make([]atomic.Uint32, r.records)}
	b.unfinished, b.finish = context.WithCancel(context.Background())
	check(clients[0].createQueue(b.first))
	runtime.GC()

	fmt.Println("mark")
	start := time.Now()
	var workers sync.WaitGroup
	for i, c := range clients {
		workers.Go(func() { check(c.work(b, i, r.batch)) })
	}
	workers.Wait()
	elapsed := time.Since(start)
	fmt.Println("mark")

	for i := range b.handled {
		if times := b.handled[i].Load(); times != 1 {
			log.Fatalf("record %d was handled %d times", b.first+i, times)
		}
	}
	check(clients[0].checkAndDeleteQueue(b))
	return map[string]float64{"records_per_second": float64(r.records) / elapsed.Seconds(), "records": float64(r.records)}
}

// measureQueue is measure for the kinds of work in ../queues.py.
func measureQueue(connect func(target) (client, error), to target, r request) map[string]float64 {
	to.lone = r.kind != "fill" && r.batch == 1
	clients := make([]queueClient, r.clients)
	for i := range clients {
		c, err := connect(to)
		check(err)
		defer c.close()
		clients[i] = c.(queueClient)
	}
	switch r.kind {
	case "fill":
		return fill(clients[0], r.records)
	case "drain":
		return drain(clients, r)
	case "drain-library":
		for i, c := range clients {
			clients[i] = natsLibraryClient{c.(*natsClient)}
		}
		return drain(clients, r)
	}
	ours := make([]*firmlogClient, len(clients))
	for i, c := range clients {
		ours[i] = c.(*firmlogClient)
	}
	switch r.kind {
	case "notice":
		return timeNotices(ours[0], ours[1], ours[2], r)
	case "fill-tiny":
		return fillTiny(ours[0], r.records)
	case "paced", "paced-by-key":
		return workAtPace(ours, r)
	}
	log.Fatalf("cannot do %q", r.kind)
	return nil
}
