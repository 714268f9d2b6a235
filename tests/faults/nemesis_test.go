package faults

import (
	"math/rand/v2"
	"os"
	"slices"
	"syscall"
	"time"
)

// A fault strikes a victim, which is a running member, and returns what ends it.
type fault struct {
	name   string
	inject func(g *group, victim *server, others []*server) []func()
}

const (
	wipeFault   = "kill and wipe"
	deposeFault = "cut off from members and etcd"
)

var faults = []fault{
	{"kill", func(_ *group, v *server, _ []*server) []func() { return stop(syscall.SIGKILL, v) }},
	{"kill all members", func(g *group, _ *server, _ []*server) []func() { return stop(syscall.SIGKILL, g.members...) }},
	{"stop cleanly", func(_ *group, v *server, _ []*server) []func() { return stop(syscall.SIGTERM, v) }},
	{"pause", func(_ *group, v *server, _ []*server) []func() { return pause(v) }},
	{wipeFault, func(g *group, v *server, _ []*server) []func() {
		heal := stop(syscall.SIGKILL, v)
		if err := os.RemoveAll(v.data); err != nil {
			g.t.Fatal(err)
		}
		return heal
	}},
	{"kill etcd", func(g *group, _ *server, _ []*server) []func() { return stop(syscall.SIGKILL, g.etcd) }},
	{"pause etcd", func(g *group, _ *server, _ []*server) []func() { return pause(g.etcd) }},
	// The clients still reach it, and it cannot learn that it is deposed.
	{deposeFault, func(g *group, v *server, others []*server) []func() {
		return cut(v, append(others, g.etcd)...)
	}},
	{"cut off from members", func(_ *group, v *server, others []*server) []func() { return cut(v, others...) }},
	{"cut off from one member", func(_ *group, v *server, others []*server) []func() { return cut(v, others[0]) }},
	{"cut off from etcd", func(g *group, v *server, _ []*server) []func() { return cut(v, g.etcd) }},
	// Each member calls the others, so losing one port's packets lets the
	// messages in the other direction go on.
	{"lose messages to it", func(_ *group, v *server, others []*server) []func() {
		return []func(){v.drop(others[0].host, toPeerPort), v.drop(others[1].host, toPeerPort)}
	}},
	{"lose messages from it", func(_ *group, v *server, others []*server) []func() {
		return []func(){others[0].drop(v.host, toPeerPort), others[1].drop(v.host, toPeerPort)}
	}},
	// Its swap to evict that member can land without its knowing.
	{"lose packets from etcd and one member", func(g *group, v *server, others []*server) []func() {
		return []func(){v.drop(g.etcd.host, ""), v.drop(others[0].host, "")}
	}},
	{"lose packets from it to clients", func(g *group, v *server, _ []*server) []func() {
		return []func(){g.clients.drop(v.host, "")}
	}},
	{"lose a third of the packets to it", func(g *group, v *server, others []*server) (heals []func()) {
		for _, from := range []*host{others[0].host, others[1].host, g.etcd.host, g.clients} {
			heals = append(heals, v.drop(from, "numgen random mod 3 == 0"))
		}
		return heals
	}},
}

const toPeerPort = "tcp dport " + peerPort

// stop and pause leave alone a server that another fault has.
func stop(signal syscall.Signal, servers ...*server) (heals []func()) {
	for _, s := range servers {
		if s.running() {
			s.stop(signal)
			heals = append(heals, s.start)
		}
	}
	return heals
}

func pause(s *server) []func() {
	if !s.running() {
		return nil
	}
	s.signal(syscall.SIGSTOP)
	s.paused = true
	return []func(){func() {
		s.signal(syscall.SIGCONT)
		s.paused = false
	}}
}

func cut(victim *server, others ...*server) (heals []func()) {
	for _, other := range others {
		heals = append(heals, victim.drop(other.host, ""), other.drop(victim.host, ""))
	}
	return heals
}

// A nemesis deals faults from a shuffled deck, with at most two at a time.
type nemesis struct {
	*group
	random *rand.Rand
	deck   []fault
	active [][]func() // What ends each, oldest first.
	// The group survives the loss of one store, so a second has to wait.
	wiped bool
}

// strike injects the next fault and lets it work.
func (n *nemesis) strike(number int) {
	if len(n.deck) == 0 {
		n.deck = slices.Clone(faults)
		n.random.Shuffle(len(n.deck), func(i, j int) { n.deck[i], n.deck[j] = n.deck[j], n.deck[i] })
	}
	f := n.deck[0]
	n.deck = n.deck[1:]
	// Drawn first, so that the schedule does not depend on what the group does.
	order, atLeader, ending := n.random.Perm(len(n.members)), n.random.IntN(3) > 0, n.random.IntN(4)
	// On both sides of the fail-over timeout, and of an eviction.
	lasts := time.Duration(200+n.random.IntN(2800)) * time.Millisecond

	// Even the shortest run must have two members that both think they lead.
	if f.name == deposeFault && number <= len(faults) {
		n.recover()
		atLeader, lasts = true, 3*time.Second
	}
	if f.name == wipeFault && n.wiped {
		n.recover()
	}
	n.wiped = n.wiped || f.name == wipeFault
	for {
		if victim, others := n.choose(order, atLeader); victim != nil {
			if heals := f.inject(n.group, victim, others); len(heals) > 0 {
				n.active = append(n.active, heals)
				n.t.Logf("%s fault %d for %v: %s (victim %s, other %s; epoch %d, leader %q, in sync %v)", now(), number,
					lasts, f.name, victim.name, others[0].name, n.known.Epoch, n.known.Leader, n.known.InSync)
				break
			}
		}
		n.healAllBut(0) // The earlier fault left it nothing to strike.
	}
	time.Sleep(lasts)
	n.checkAlive()
	switch ending {
	case 0: // The next fault overlaps this one.
		n.healAllBut(1)
	case 1: // The next falls in the recovery.
		n.healAllBut(0)
		time.Sleep(lasts / 8)
	default:
		n.recover()
	}
}

// choose returns no victim if no member is running.
func (n *nemesis) choose(order []int, atLeader bool) (victim *server, others []*server) {
	if n.etcd.running() {
		n.readRecord() // Failing that, the last leader will do.
	}
	for _, i := range order {
		m := n.members[i]
		others = append(others, m)
		if m.running() && (victim == nil || (m.name == n.known.Leader) == atLeader) {
			victim = m
		}
	}
	return victim, slices.DeleteFunc(others, func(m *server) bool { return m == victim })
}

func (n *nemesis) healAllBut(keep int) {
	for ; len(n.active) > keep; n.active = n.active[1:] {
		for _, heal := range n.active[0] {
			heal()
		}
	}
}

func (n *nemesis) recover() {
	n.healAllBut(0)
	start := time.Now()
	n.awaitWhole()
	n.wiped = false
	n.t.Logf("%s whole after %v", now(), time.Since(start).Round(time.Millisecond))
}

// now is for finding a moment in the members' logs.
func now() string { return time.Now().Format("15:04:05.000") }
