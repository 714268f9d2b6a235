package faults

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
)

// Names the run's directory, and tells the test that it is the isolated copy.
const directoryVariable = "FIRMLOG_FAULTS_DIRECTORY"

// newNamespace has no name, and its process dies with this one. So however the
// test ends, the kernel removes every namespace, link and rule.
func newNamespace() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET, Pdeathsig: syscall.SIGKILL}
}

// isolated runs the test again in an empty network namespace, and calls `body`
// there with a directory whose logs are kept after a failure.
func isolated(t *testing.T, body func(directory string)) {
	if directory := os.Getenv(directoryVariable); directory != "" {
		if links, err := net.Interfaces(); err != nil || slices.ContainsFunc(links, isUp) {
			t.Fatalf("$%s is set, but this is no new network namespace (%v)", directoryVariable, err)
		}
		body(directory)
		return
	}
	if os.Geteuid() != 0 {
		t.Skip("only root can make network namespaces")
	}
	probe := exec.Command("true")
	probe.SysProcAttr = newNamespace()
	if err := probe.Run(); err != nil {
		t.Skipf("this root may not make network namespaces, as in a container: %v", err)
	}
	directory, err := os.MkdirTemp("", "firmlog-faults-")
	if err != nil {
		t.Fatal(err)
	}
	inner := exec.Command(os.Args[0], "-test.v", "-test.run=^"+t.Name()+"$")
	inner.Env = append(os.Environ(), directoryVariable+"="+directory)
	inner.Stdout, inner.Stderr, inner.SysProcAttr = os.Stdout, os.Stderr, newNamespace()
	if err := inner.Run(); err != nil {
		t.Fatalf("%v; the logs and stores are in %s", err, directory)
	}
	if err := os.RemoveAll(directory); err != nil {
		t.Error(err)
	}
}

func isUp(link net.Interface) bool { return link.Flags&net.FlagUp != 0 }

// A host is a network namespace with one link, to a bridge in the test's own.
type host struct {
	t       *testing.T
	name    string
	address string
	holder  string // The id of a process in the namespace.
	drops   []string
}

// newBridge returns the test's own host, where the clients are.
func newBridge(t *testing.T) *host {
	h := &host{t: t, name: "the clients", address: "192.0.2.254", holder: strconv.Itoa(os.Getpid())}
	h.configure("ip", "-batch", `link add name hub type bridge
		address add `+h.address+`/24 dev hub
		link set dev hub up`)
	return h
}

func (bridge *host) addHost(name string, number int) *host {
	holder := exec.Command("sleep", "infinity")
	holder.SysProcAttr = newNamespace()
	if err := holder.Start(); err != nil {
		bridge.t.Fatal(err)
	}
	bridge.t.Cleanup(func() {
		holder.Process.Kill()
		holder.Wait()
	})
	h := &host{t: bridge.t, name: name, address: fmt.Sprint("192.0.2.", number), holder: strconv.Itoa(holder.Process.Pid)}
	bridge.configure("ip", "-batch", fmt.Sprintf(`link add name port%d type veth peer name eth0 netns %s
		link set dev port%[1]d master hub up`, number, h.holder))
	h.configure("ip", "-batch", `address add `+h.address+`/24 dev eth0
		link set dev eth0 up
		link set dev lo up`)
	return h
}

// command returns one that runs on the host, and dies with the test.
func (h *host) command(arguments ...string) *exec.Cmd {
	command := exec.Command("nsenter", append([]string{"--net", "--target", h.holder}, arguments...)...)
	command.Env = []string{"PATH=" + os.Getenv("PATH")}
	command.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	return command
}

func (h *host) configure(tool, flag, script string) {
	command := h.command(tool, flag, "-")
	command.Stdin = strings.NewReader(script + "\n")
	if output, err := command.CombinedOutput(); err != nil {
		h.t.Fatalf("%s on %s: %v\n%s\n%s", tool, h.name, err, script, output)
	}
}

// drop loses the packets that arrive from another host and match, until the
// function that it returns is called. Their sender is told nothing.
func (h *host) drop(from *host, match string) (heal func()) {
	rule := fmt.Sprintf("ip saddr %s %s drop", from.address, match)
	h.setDrops(append(h.drops, rule))
	return func() {
		i := slices.Index(h.drops, rule)
		h.setDrops(slices.Delete(h.drops, i, i+1))
	}
}

func (h *host) setDrops(drops []string) {
	h.drops = drops
	h.configure("nft", "--file", `table ip faults
		delete table ip faults
		table ip faults { chain input { type filter hook input priority 0
		`+strings.Join(drops, "\n")+"\n}\n}")
}
