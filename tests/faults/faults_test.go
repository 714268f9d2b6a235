package faults

import (
	"bytes"
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"testing"

	"google.golang.org/protobuf/proto"

	pb "firmlog.dev/firmlog/firmlogpb"
)

const faultsPerLog = 4

func setting(t *testing.T, name string, fallback, most int) int {
	text := os.Getenv(name)
	if text == "" {
		return fallback
	}
	value, err := strconv.Atoi(text)
	if err != nil || value < fallback || value > most {
		t.Fatalf("$%s must be a number from %d to %d, not %q", name, fallback, most, text)
	}
	return value
}

// By default, each kind of fault strikes once.
func TestFaults(t *testing.T) {
	seed := uint64(setting(t, "FIRMLOG_SEED", 1, 1<<31-1))
	count := setting(t, "FIRMLOG_FAULTS", len(faults), 5000)
	isolated(t, func(directory string) {
		t.Logf("FIRMLOG_SEED=%d FIRMLOG_FAULTS=%d", seed, count)
		g := startGroup(t, directory)
		w := startWorkload(g, seed, (count+faultsPerLog-1)/faultsPerLog)
		n := nemesis{group: g, random: rand.New(rand.NewPCG(seed, 0))}
		firstEpoch := g.known.Epoch
		for i := 0; i < count && !t.Failed(); i++ {
			w.current.Store(int32(i / faultsPerLog))
			n.strike(i + 1)
		}
		n.recover()
		w.finish()
		g.awaitWhole()

		for i := range w.histories {
			w.histories[i].final = bodies(g.agreedRecords(logName(i)))
			if err := w.histories[i].check(filepath.Join(directory, logName(i)+".html")); err != nil {
				t.Errorf("%s: %v", logName(i), err)
			}
			checkGaps(t, logName(i), w.histories[i])
		}
		checkStream(t, g.agreedRecords(streamLog), w.streamed)
		g.checkAlive()
		if !t.Failed() {
			checkCoverage(t, w.histories, g.known.Epoch-firstEpoch)
			checkDoctored(t, w.histories)
		}
	})
}

// agreedRecords waits until each member's own copy of a log, times included, is
// the same, and ends where the leader says. An append of unknown outcome may
// still arrive, and retention may still trim.
func (g *group) agreedRecords(log string) (agreed []*pb.Record) {
	g.await("the members to agree on "+log, func(ctx context.Context) error {
		info, err := g.client.Log(log).Describe(ctx)
		if err != nil {
			return err
		}
		for i, m := range g.members {
			member := pinned{endpoint: m.endpoint(), allowStale: true}
			records, next, err := member.readRecords(ctx, &pb.ReadRequest{Log: log})
			member.close()
			if err != nil {
				return fmt.Errorf("%s: %w", m.name, err)
			}
			if next != info.NextLSN || uint64(len(records)) != next-info.FirstLSN {
				return fmt.Errorf("%s has %d records before LSN %d, not [%d, %d)", m.name, len(records), next, info.FirstLSN, info.NextLSN)
			}
			if i == 0 {
				agreed = records
			} else if !slices.EqualFunc(records, agreed, func(a, b *pb.Record) bool { return proto.Equal(a, b) }) {
				g.t.Fatalf("%s and %s have different records in %s", m.name, g.members[0].name, log)
			}
		}
		return nil
	})
	return agreed
}

func checkStream(t *testing.T, records []*pb.Record, written uint64) {
	if len(records) == 0 || records[len(records)-1].Lsn != written {
		t.Fatalf("the pipelined writer's log does not end at its record %d", written)
	}
	for _, record := range records {
		if !bytes.Equal(record.Body, streamRecord(record.Lsn)) {
			t.Fatalf("the pipelined writer's log has %.16q at LSN %d", record.Body, record.Lsn)
		}
	}
	t.Logf("%7d pipelined records", written)
}

// checkCoverage fails a run in which too little happened to prove anything.
func checkCoverage(t *testing.T, histories []history, elections uint64) {
	const landed = "appends of unknown outcome that were stored"
	const gaps = "appends that failed behind one that timed out"
	counts := map[string]uint64{"changes of epoch": elections}
	for _, h := range histories {
		for _, o := range h.operations {
			if o.gap {
				counts[gaps]++
			}
			switch {
			case o.kind != appendCall:
				counts[[...]string{readCall: "reads", staleReadCall: "stale reads"}[o.kind]]++
			case o.outcome == answered && o.expected != 0:
				counts["conditional appends"]++
			case o.outcome == unknown && slices.Contains(h.final, o.records[0]):
				counts[landed]++
				fallthrough
			default:
				counts[[...]string{"appends", "conflicts", "refused appends", "appends of unknown outcome"}[o.outcome]]++
			}
		}
	}
	for _, name := range []string{"changes of epoch", "reads", "stale reads", "appends", "conditional appends",
		"conflicts", "refused appends", "appends of unknown outcome"} {
		if t.Logf("%7d %s", counts[name], name); counts[name] == 0 {
			t.Errorf("the run had no %s", name)
		}
	}
	t.Logf("%7d %s", counts[landed], landed)
	t.Logf("%7d %s", counts[gaps], gaps)
}
