package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"firmlog.dev/firmlog"
	"firmlog.dev/firmlog/firmlogtest"
)

// The test's own program serves as the relay's, so that it can be killed.
func TestMain(m *testing.M) {
	if os.Getenv("OUTBOX_RUN_MAIN") != "" {
		main()
		return
	}
	m.Run()
}

type shop struct {
	*testing.T
	ctx    context.Context
	daemon *firmlogtest.Daemon
	orders firmlog.Log
	path   string
	db     *sql.DB
	placed int
}

func newShop(t *testing.T) *shop {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	s := &shop{T: t, ctx: ctx, daemon: firmlogtest.Start(t), path: filepath.Join(t.TempDir(), "shop.db")}
	client, err := firmlog.Connect(ctx, s.daemon.TCP, nil)
	s.check(err)
	t.Cleanup(func() { client.Close() })
	s.orders = client.Log("orders")
	_, err = s.orders.Create(ctx, firmlog.Settings{})
	s.check(err)
	s.db, err = open(s.path)
	s.check(err)
	t.Cleanup(func() { s.db.Close() })
	return s
}

func (s *shop) check(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *shop) place(orders int) {
	tx, err := s.db.Begin()
	s.check(err)
	for range orders {
		s.placed++
		_, err = tx.Exec(`INSERT INTO outbox (key, body) VALUES (?, ?)`, fmt.Sprint("order-", s.placed), s.placed)
		s.check(err)
	}
	s.check(tx.Commit())
}

// await waits for the log to have so many records, which must be the orders in turn.
func (s *shop) await(count int) {
	s.Helper()
	for r, err := range s.orders.Read(s.ctx, firmlog.ReadOptions{Follow: true, Limit: uint64(count)}) {
		s.check(err)
		if want := fmt.Sprint(r.LSN); string(r.Body) != want || string(r.Key) != "order-"+want {
			s.Fatalf("record %d is %q with the key %q", r.LSN, r.Body, r.Key)
		}
	}
}

func (s *shop) startRelay(address string) (kill func()) {
	relay := exec.CommandContext(s.ctx, os.Args[0], "-server", address, "-db", s.path)
	relay.Env, relay.Stderr = append(os.Environ(), "OUTBOX_RUN_MAIN=1"), os.Stderr
	s.check(relay.Start())
	kill = func() {
		relay.Process.Kill()
		relay.Wait()
	}
	s.Cleanup(kill)
	return kill
}

func TestRowsArriveOnceThroughCrashes(t *testing.T) {
	s := newShop(t)
	for round := range 6 {
		before := s.placed
		s.place(1500)
		kill := s.startRelay([]string{s.daemon.TCP, s.daemon.Ring}[round%2])
		s.await(before + 1)
		if round >= 4 {
			s.daemon.Restart()
		}
		kill()
	}
	s.startRelay(s.daemon.TCP)
	s.place(1)
	s.await(s.placed)
	info, err := s.orders.Describe(s.ctx)
	if s.check(err); info.NextLSN != uint64(s.placed+1) {
		t.Errorf("%d orders made %d records", s.placed, info.NextLSN-1)
	}
}

func TestAFencedRelayStops(t *testing.T) {
	s := newShop(t)
	stopped := make(chan error, 1)
	go func() { stopped <- relay(s.ctx, s.db, s.orders) }()
	s.place(1)
	s.await(1)
	_, err := s.orders.Fence(s.ctx)
	s.check(err)
	s.place(1)
	if err := <-stopped; !errors.Is(err, firmlog.ErrFenced) {
		t.Fatalf("the relay ended with %v", err)
	}
	s.startRelay(s.daemon.TCP)
	s.await(2)
}

func TestAnotherDatabaseIsRefused(t *testing.T) {
	s := newShop(t)
	kill := s.startRelay(s.daemon.TCP)
	s.place(3)
	s.await(3)
	kill()
	other, err := open(filepath.Join(t.TempDir(), "other.db"))
	s.check(err)
	defer other.Close()
	if err := relay(s.ctx, other, s.orders); !strings.Contains(err.Error(), "has sent only 0") {
		t.Fatalf("the relay ended with %v", err)
	}
}
