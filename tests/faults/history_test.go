package faults

import (
	"errors"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"
)

func at(call, ret time.Duration, k kind, result outcome, records string, next uint64) operation {
	return operation{call: call, ret: ret, kind: k, outcome: result, records: strings.Fields(records), next: next}
}

func (o operation) expecting(lsn uint64) operation {
	o.expected = lsn
	return o
}

func TestChecker(t *testing.T) {
	a := at(1, 2, appendCall, answered, "a", 2)
	maybeA := at(1, 2, appendCall, unknown, "a", 0)
	for _, c := range []struct {
		name       string
		legal      bool
		final      string
		operations []operation
	}{
		{"overlapping appends in either order", true, "b a",
			[]operation{at(1, 4, appendCall, answered, "a", 3), at(2, 3, appendCall, answered, "b", 2)}},
		{"an unknown append that is lost", true, "", []operation{maybeA}},
		{"an unknown append that lands late", true, "a", []operation{maybeA, at(3, 4, readCall, answered, "", 1)}},
		{"a stale read that lags", true, "a", []operation{a, at(3, 4, staleReadCall, answered, "", 1)}},
		{"a conflict", true, "a", []operation{a, at(3, 4, appendCall, conflict, "b", 2).expecting(1)}},

		{"a lost append", false, "", []operation{a}},
		{"an invented record", false, "a b", []operation{a}},
		{"an unknown append stored twice", false, "a a", []operation{maybeA}},
		{"half a batch", false, "a", []operation{at(1, 2, appendCall, unknown, "a b", 0)}},
		{"a refused append that is stored", false, "a", []operation{at(1, 2, appendCall, refused, "a", 0)}},
		{"one LSN given twice", false, "a b", []operation{a, at(1, 2, appendCall, answered, "b", 2)}},
		{"appends against the order of time", false, "b a",
			[]operation{at(1, 2, appendCall, answered, "a", 3), at(3, 4, appendCall, answered, "b", 2)}},
		{"a read that lags", false, "a", []operation{a, at(3, 4, readCall, answered, "", 1)}},
		{"a read that goes back", false, "a",
			[]operation{maybeA, at(3, 4, readCall, answered, "a", 2), at(5, 6, readCall, answered, "", 1)}},
		{"a read of an append that is then lost", false, "", []operation{maybeA, at(3, 4, readCall, answered, "a", 2)}},
		{"a read of a later append", false, "a",
			[]operation{at(1, 2, readCall, answered, "a", 2), at(3, 4, appendCall, unknown, "a", 0)}},
		{"a stale read of another record", false, "a", []operation{a, at(3, 4, staleReadCall, answered, "b", 2)}},
		{"a stale read past the end", false, "", []operation{maybeA, at(3, 4, staleReadCall, answered, "a", 2)}},
		{"an ignored condition", false, "a b", []operation{a, at(3, 4, appendCall, unknown, "b", 0).expecting(1)}},
		{"a false conflict", false, "a", []operation{a, at(3, 4, appendCall, conflict, "b", 2).expecting(2)}},
	} {
		err := history{c.operations, strings.Fields(c.final)}.check("")
		if _, illegal := errors.AsType[violation](err); illegal == c.legal {
			t.Errorf("%s: got %v", c.name, err)
		}
	}
}

// Each makes a copy of a real history wrong, or returns false if it has no call to work on.
var doctors = map[string]func(h *history) bool{
	"an acknowledged record is lost": func(h *history) bool {
		o := h.last(func(o operation) bool { return o.kind == appendCall })
		if o != nil {
			h.final = h.final[:o.next-2]
		}
		return o != nil
	},
	"a record is stored twice": func(h *history) bool {
		h.final = append(h.final, h.final[:min(1, len(h.final))]...)
		return len(h.final) > 0
	},
	"a read misses an acknowledged append": func(h *history) bool {
		read := h.last(func(o operation) bool { return o.kind == readCall })
		missed := h.last(func(o operation) bool { return read != nil && o.kind == appendCall && o.ret < read.call })
		if missed != nil {
			read.records, read.next = nil, missed.next-uint64(len(missed.records))
		}
		return missed != nil
	},
}

// last returns the last answered call that matches, or nil.
func (h *history) last(matches func(operation) bool) *operation {
	for i, o := range slices.Backward(h.operations) {
		if o.outcome == answered && matches(o) {
			return &h.operations[i]
		}
	}
	return nil
}

func checkDoctored(t *testing.T, histories []history) {
	real := slices.MaxFunc(histories, func(a, b history) int { return len(a.final) - len(b.final) })
	for _, name := range slices.Sorted(maps.Keys(doctors)) {
		h := history{slices.Clone(real.operations), slices.Clone(real.final)}
		if !doctors[name](&h) {
			t.Errorf("the history is too poor to be doctored so that %s", name)
		} else if _, illegal := errors.AsType[violation](h.check("")); !illegal {
			t.Errorf("the checker did not reject a history in which %s", name)
		}
	}
}
