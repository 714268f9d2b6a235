// Package faults tests a real group under partitions, kills and pauses, and
// checks what its clients saw. Three daemons and an etcd each have a network
// namespace, and up to two faults act at a time. Some callers use the Go client,
// and others stay with one member, even a deposed leader.
//
// Porcupine checks that their history is linearizable. Stale reads must match
// the final log, a pipelined writer must get every record in once and in order,
// and the three copies must end the same. The load is too light to test a member
// that falls behind the leader's backlog.
//
// FIRMLOG_FAULTS and FIRMLOG_SEED set the number of faults and their schedule. A
// failure keeps the logs and stores.
package faults

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/anishathalye/porcupine"
)

type kind int

const (
	appendCall    kind = iota
	readCall           // The end of the log, with some of its last records or none.
	staleReadCall      // The same, but it may lag.
)

type outcome int

const (
	answered outcome = iota
	conflict         // The expected LSN was wrong.
	refused          // Certainly not written.
	unknown          // It may have been written, or may be at any later time.
)

// An operation is one call on one log. No two appends share a record.
type operation struct {
	client    int
	call, ret time.Duration
	kind      kind
	outcome   outcome
	// Those appended, or those read, which come just before `next`.
	records []string
	// An append's condition; 0 is none.
	expected uint64
	// The log's next LSN after the call, if it was answered or had a conflict.
	next uint64
	// Whether it failed for a gap in its producer's sequence.
	gap bool
}

func (o operation) String() string {
	name := [...]string{"append", "read", "stale read"}[o.kind]
	if o.expected != 0 {
		name += fmt.Sprint(" at ", o.expected)
	}
	return fmt.Sprintf("%s %v: %s, next LSN %d (client %d, %v to %v)", name, o.records[max(0, len(o.records)-4):],
		[...]string{"answered", "conflict", "refused", "unknown"}[o.outcome], o.next, o.client, o.call, o.ret)
}

// A history is every call on one log, and what the log held after them all.
type history struct {
	operations []operation
	final      []string
}

// A state is a log: an immutable list, last record first. Its root has no record.
type state struct {
	record string
	next   uint64
	before *state
}

func step(log *state, o operation) (bool, *state) {
	if o.kind != appendCall {
		at := log
		for _, record := range slices.Backward(o.records) {
			if at.before == nil || at.record != record {
				return false, log
			}
			at = at.before
		}
		return o.next == log.next, log
	}
	holds := o.expected == 0 || o.expected == log.next
	if o.outcome == conflict {
		return !holds && o.next == log.next, log
	}
	for _, record := range o.records {
		log = &state{record, log.next + 1, log}
	}
	return holds && o.next == log.next, log
}

func sameState(a, b *state) bool {
	for a != b && a != nil && b != nil && a.record == b.record {
		a, b = a.before, b.before
	}
	return a == b
}

var model = porcupine.Model{
	Init:              func() any { return &state{next: 1} },
	Step:              func(log, o, _ any) (bool, any) { return step(log.(*state), o.(operation)) },
	Equal:             func(a, b any) bool { return sameState(a.(*state), b.(*state)) },
	DescribeOperation: func(o, _ any) string { return o.(operation).String() },
	DescribeState:     func(log any) string { return fmt.Sprint("next LSN ", log.(*state).next) },
}

// linearizable returns the calls that must have one order, ending with a read of
// the whole log.
//
// A log only grows, so its final records settle each unknown outcome. An append
// that is among them took effect there, at any time after it was called. Any
// other, like a refused one, did nothing and is left out: a read that saw it
// then fits no order.
func (h history) linearizable() []porcupine.Operation {
	lsns := map[string]uint64{}
	for i, record := range h.final {
		lsns[record] = uint64(i + 1)
	}
	const never = math.MaxInt64
	var calls []porcupine.Operation
	add := func(o operation) {
		calls = append(calls, porcupine.Operation{ClientId: o.client, Input: o, Call: int64(o.call), Return: int64(o.ret)})
	}
	for _, o := range h.operations {
		if o.kind == staleReadCall || o.outcome == refused {
			continue
		}
		if o.outcome == unknown {
			lsn, found := lsns[o.records[0]]
			if !found {
				continue
			}
			o.next, o.ret = lsn+uint64(len(o.records)), never-1
		}
		add(o)
	}
	add(operation{kind: readCall, call: never, ret: never, records: h.final, next: uint64(len(h.final) + 1)})
	return calls
}

// A violation is a history that no correct log could have given.
type violation string

func (v violation) Error() string { return string(v) }

// check returns a violation, or another error if it cannot decide. Unless
// `picture` is empty, it draws a history that has no order in that HTML file.
func (h history) check(picture string) error {
	for _, o := range h.operations {
		if o.kind != staleReadCall {
			continue
		}
		end := int(o.next) - 1
		if end > len(h.final) || end < len(o.records) || !slices.Equal(h.final[end-len(o.records):end], o.records) {
			return violation("this is not in the final log: " + o.String())
		}
	}
	const patience = 2 * time.Minute
	calls := h.linearizable()
	switch porcupine.CheckOperationsTimeout(model, calls, patience) {
	case porcupine.Ok:
		return nil
	case porcupine.Unknown:
		return fmt.Errorf("no verdict on %d calls in %v", len(calls), patience)
	}
	if picture == "" {
		return violation("not linearizable")
	}
	_, info := porcupine.CheckOperationsVerbose(model, calls, patience)
	if err := porcupine.VisualizePath(model, info, picture); err != nil {
		return violation("not linearizable, and not drawn: " + err.Error())
	}
	return violation("not linearizable: see " + picture)
}
