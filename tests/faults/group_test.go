package faults

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"firmlog.dev/firmlog"
)

const (
	clientPort = "7420"
	peerPort   = "7422"
	etcdPort   = "2379"
	// How long anything may take once there is no fault. It only ends a hang.
	patience = 90 * time.Second
)

// A server is a member or etcd, on a host of its own. Only the test's goroutine
// may call its methods.
type server struct {
	*host
	data      string
	arguments []string
	process   *exec.Cmd // Nil while it is stopped.
	exited    chan struct{}
	paused    bool
}

func (s *server) start() {
	log, err := os.OpenFile(s.data+".log", os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		s.t.Fatal(err)
	}
	defer log.Close()
	process, exited := s.command(s.arguments...), make(chan struct{})
	process.Stdout, process.Stderr = log, log
	if err := process.Start(); err != nil {
		s.t.Fatal(err)
	}
	go func() {
		process.Wait()
		close(exited)
	}()
	s.process, s.exited = process, exited
}

// signal fails the test if the server has ended by itself. 0 does only that.
func (s *server) signal(signal syscall.Signal) {
	if err := s.process.Process.Signal(signal); err != nil {
		<-s.exited
		s.t.Fatalf("%s ended by itself, with %v: see %s.log", s.name, s.process.ProcessState, s.data)
	}
}

func (s *server) stop(signal syscall.Signal) {
	s.signal(signal)
	select {
	case <-s.exited:
	case <-time.After(patience):
		s.t.Fatalf("%s is still running %v after it was %v", s.name, patience, signal)
	}
	// The signal may come before the daemon handles it.
	if end := s.process.ProcessState; !end.Success() && end.Sys().(syscall.WaitStatus).Signal() != signal {
		s.t.Fatalf("%s was %v, but ended with %v: see %s.log", s.name, signal, end, s.data)
	}
	s.process = nil
}

func (s *server) running() bool { return s.process != nil && !s.paused }

func (s *server) endpoint() string { return s.address + ":" + clientPort }

// A group is three members and their etcd.
type group struct {
	t       *testing.T
	clients *host
	etcd    *server
	members []*server
	client  *firmlog.Client
	known   groupRecord // The latest that etcd gave.
}

type groupRecord struct {
	revision string
	Epoch    uint64 `json:",string"`
	Leader   string
	InSync   []struct{ Name string } `json:"in_sync"`
}

func startGroup(t *testing.T, directory string) *group {
	g := &group{t: t, clients: newBridge(t)}
	add := func(name string, number int) *server {
		s := &server{host: g.clients.addHost(name, number), data: filepath.Join(directory, name)}
		t.Cleanup(func() {
			if s.process != nil {
				s.process.Process.Kill()
				<-s.exited
			}
		})
		return s
	}
	g.etcd = add("etcd", 9)
	etcd := g.etcd.address + ":" + etcdPort
	g.etcd.arguments = []string{"etcd", "--data-dir", g.etcd.data,
		"--listen-client-urls", "http://" + etcd, "--advertise-client-urls", "http://" + etcd}
	g.etcd.start()
	for i, name := range []string{"a", "b", "c"} {
		m := add(name, i+1)
		// The journal is small, so that it wraps.
		m.arguments = []string{cmp.Or(os.Getenv("FIRMLOGD"), "firmlogd"), "--data", m.data, "--journal-size", "16MiB",
			"--listen", m.endpoint(), "--peer-listen", m.address + ":" + peerPort, "--insecure",
			"--socket", "off", "--metrics", "off", "--spin", "0us",
			"--group", "faults", "--member", name, "--etcd", etcd, fmt.Sprint("--bootstrap=", i == 0)}
		m.start()
		g.members = append(g.members, m)
	}
	g.await("the group to form", func(context.Context) error { return g.checkAllInSync() })
	g.client = g.connect()
	return g
}

func (g *group) servers() []*server { return append(slices.Clip(g.members), g.etcd) }

// connect returns a client that knows every member.
func (g *group) connect() *firmlog.Client {
	var endpoints []string
	for _, m := range g.members {
		endpoints = append(endpoints, m.endpoint())
	}
	client, err := firmlog.Connect(g.t.Context(), strings.Join(endpoints, ","), &firmlog.Options{ConnectWait: patience})
	if err != nil {
		g.t.Fatal(err)
	}
	g.t.Cleanup(func() { client.Shutdown(g.t.Context()) })
	return client
}

// readRecord asks etcd, so that no member has to be believed.
func (g *group) readRecord() error {
	request, _ := json.Marshal(map[string][]byte{"key": []byte("/firmlog/groups/faults")})
	client := http.Client{Timeout: time.Second, Transport: &http.Transport{DisableKeepAlives: true}}
	response, err := client.Post("http://"+g.etcd.address+":"+etcdPort+"/v3/kv/range", "application/json", bytes.NewReader(request))
	if err != nil {
		return err
	}
	defer response.Body.Close()
	var reply struct {
		Kvs []struct {
			Value    []byte
			Revision string `json:"mod_revision"`
		}
	}
	if err := json.NewDecoder(response.Body).Decode(&reply); err != nil || len(reply.Kvs) == 0 {
		return cmp.Or(err, fmt.Errorf("etcd gave no record: %s", response.Status))
	}
	g.known = groupRecord{revision: reply.Kvs[0].Revision}
	return json.Unmarshal(reply.Kvs[0].Value, &g.known)
}

func (g *group) checkAllInSync() error {
	if err := g.readRecord(); err != nil || len(g.known.InSync) < len(g.members) {
		return cmp.Or(err, fmt.Errorf("etcd has %+v", g.known))
	}
	return nil
}

// awaitWhole returns once the members all hold everything. The record alone could
// list one that is wiped, but no read is confirmed while it does.
func (g *group) awaitWhole() {
	g.await("all members to be in sync", func(ctx context.Context) error {
		if err := g.checkAllInSync(); err != nil {
			return err
		}
		before := g.known.revision
		if _, err := g.client.Log(streamLog).Describe(ctx); err != nil {
			return err
		}
		if err := g.readRecord(); err != nil || g.known.revision != before {
			return cmp.Or(err, fmt.Errorf("the record is still changing: %+v", g.known))
		}
		return nil
	})
}

func (g *group) checkAlive() {
	for _, s := range g.servers() {
		if s.process != nil {
			s.signal(0)
		}
	}
}

// await tries until it succeeds, or fails the test.
func (g *group) await(what string, try func(context.Context) error) {
	g.t.Helper()
	ctx, cancel := context.WithTimeout(g.t.Context(), patience)
	defer cancel()
	for err := try(ctx); err != nil; err = try(ctx) {
		g.checkAlive()
		if ctx.Err() != nil {
			g.t.Fatalf("waited %v for %s: %v", patience, what, err)
		}
		time.Sleep(50 * time.Millisecond)
	}
}
