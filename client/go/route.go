package firmlog

import (
	"slices"
	"sync"
	"time"
)

// A route goes round the given endpoints and the leader that was named last. A
// redirect is a detour of one hop, so members that name each other cannot trap
// it. It is safe for concurrent use.
type route struct {
	given     int
	onlyRings bool

	mu sync.Mutex
	// Those given, and at most one more.
	endpoints []endpoint
	position  int
	detour    int
	metGroup  bool
}

const noDetour = -1

func newRoute(given []endpoint) *route {
	onlyRings := !slices.ContainsFunc(given, func(e endpoint) bool { return !e.ring })
	return &route{given: len(given), onlyRings: onlyRings, endpoints: given, detour: noDetour}
}

func (r *route) current() endpoint {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.currentLocked()
}

func (r *route) currentLocked() endpoint {
	if r.detour != noDetour {
		return r.endpoints[r.detour]
	}
	return r.endpoints[r.position]
}

// roundSize is how many attempts reach every endpoint.
func (r *route) roundSize() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.detour != noDetour {
		return len(r.endpoints) + 1
	}
	return len(r.endpoints)
}

func (r *route) hasChoice() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(r.endpoints) > 1
}

// maxPause is the longest pause between attempts.
func (r *route) maxPause() time.Duration {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.metGroup || r.given > 1 {
		return 100 * time.Millisecond
	}
	return time.Second
}

// leave moves on because of a failure, unless another goroutine has already.
func (r *route) leave(e endpoint, failure *Error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.metGroup = r.metGroup || failure.groupRefusal()
	if e != r.currentLocked() {
		return
	}
	onDetour := r.detour != noDetour
	r.detour = noDetour
	if leader := (endpoint{target: failure.Leader}); !r.onlyRings && isHostAndPort(leader.target) {
		if !slices.Contains(r.endpoints, leader) {
			r.endpoints = append(r.endpoints[:r.given], leader)
		}
		if !onDetour {
			r.detour = slices.Index(r.endpoints, leader)
			return
		}
	}
	// With the same endpoint twice in a row, a silent one would cost double.
	r.position = (r.position + 1) % len(r.endpoints)
	if onDetour && r.currentLocked() == e {
		r.position = (r.position + 1) % len(r.endpoints)
	}
}

// final reports whether no further attempt can cure a failure.
func (r *route) final(failure *Error) bool {
	return failure.permanent() || r.onlyRings && r.given == 1 && failure.Leader != ""
}
