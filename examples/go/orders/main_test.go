package main

import (
	"context"
	"encoding/json"
	"os"
	"os/exec"
	"reflect"
	"slices"
	"syscall"
	"testing"
	"time"

	"firmlog.dev/firmlog"
	"firmlog.dev/firmlog/firmlogtest"
)

// The test's own program serves as the example's, so that it can get signals.
func TestMain(m *testing.M) {
	if os.Getenv("ORDERS_RUN_MAIN") != "" {
		main()
		return
	}
	m.Run()
}

type shop struct {
	*testing.T
	ctx     context.Context
	address string
	client  *firmlog.Client
}

func newShop(t *testing.T) *shop {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	s := &shop{T: t, ctx: ctx, address: firmlogtest.Start(t).TCP}
	var err error
	s.client, err = firmlog.Connect(ctx, s.address, nil)
	s.check(err)
	t.Cleanup(func() { s.client.Close() })
	s.run("setup")
	return s
}

func (s *shop) check(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *shop) start(arguments ...string) *exec.Cmd {
	program := exec.CommandContext(s.ctx, os.Args[0], arguments...)
	// The race detector would sleep for a second at each exit.
	program.Env = append(os.Environ(), "ORDERS_RUN_MAIN=1", "FIRMLOG_SERVER="+s.address, "GORACE=atexit_sleep_ms=0")
	program.Stderr = os.Stderr
	s.check(program.Start())
	return program
}

func (s *shop) run(arguments ...string) {
	s.Helper()
	s.check(s.start(arguments...).Wait())
}

func (s *shop) bodies(log string, options firmlog.ReadOptions) (bodies []string) {
	for r, err := range s.client.Log(log).Read(s.ctx, options) {
		s.check(err)
		bodies = append(bodies, string(r.Body))
	}
	return bodies
}

func (s *shop) byCustomer(bodies []string) map[string][]order {
	orders := map[string][]order{}
	for _, body := range bodies {
		var o order
		s.check(json.Unmarshal([]byte(body), &o))
		orders[o.Customer] = append(orders[o.Customer], o)
	}
	return orders
}

func TestGoodOrdersArePaidInTurnAndShippedOnce(t *testing.T) {
	s := newShop(t)
	bad := []string{
		`not JSON`, `null`, `{"order": "o-0", "cents": 5}`,
		`{"order": "o-0", "customer": "c-1", "cents": 0}`, `{"order": "o-0", "customer": "c-1", "cents": 1.5}`,
	}
	for _, body := range bad {
		_, err := s.client.Log("orders").AppendBatch(s.ctx, firmlog.Batch{Records: []firmlog.Record{{Key: []byte("c-1"), Body: []byte(body)}}})
		s.check(err)
	}
	s.run("place", "60")
	s.run("setup")
	s.run("place", "40")
	other := s.start("bill", "--until-empty")
	s.run("bill", "--until-empty")
	s.check(other.Wait())
	s.run("ship", "--until-empty")

	var all firmlog.ReadOptions
	placed := s.bodies("orders", all)[len(bad):]
	if paid := s.bodies("payments", all); len(paid) != 100 || !reflect.DeepEqual(s.byCustomer(paid), s.byCustomer(placed)) {
		t.Errorf("the payments are %q", paid)
	}
	var want []string
	for _, orders := range s.byCustomer(placed) {
		for _, o := range orders {
			want = append(want, `{"order":"`+o.Order+`","customer":"`+o.Customer+`"}`)
		}
	}
	shipped := s.bodies("shipments", all)
	slices.Sort(shipped)
	if slices.Sort(want); !slices.Equal(shipped, slices.Compact(want)) {
		t.Errorf("the shipments are %q", shipped)
	}
	if dead := s.bodies("orders.dead", all); !slices.Equal(dead, bad) {
		t.Errorf("the dead letters are %q", dead)
	}
}

func TestASignalStopsAWorkerGracefully(t *testing.T) {
	s := newShop(t)
	for round, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGTERM} {
		worker := s.start("bill")
		s.run("place", "1")
		s.bodies("payments", firmlog.ReadOptions{Follow: true, Limit: uint64(round + 1)})
		s.check(worker.Process.Signal(signal))
		s.check(worker.Wait())
	}
}
