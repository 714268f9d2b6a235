//go:build linux

// Package firmlogtest runs a real daemon for a test.
package firmlogtest

import (
	"bufio"
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
)

// A Daemon has a store, a socket and a loopback port of its own, which all last
// until the end of the test. Only the test's goroutine may call its methods.
type Daemon struct {
	// TCP, Unix and Ring are its addresses, for firmlog.Connect.
	TCP, Unix, Ring string

	t         testing.TB
	directory string
	process   *exec.Cmd
}

// Start runs $FIRMLOGD, or else the firmlogd on $PATH, and waits until it is ready.
func Start(t testing.TB) *Daemon {
	t.Helper()
	// The path of t.TempDir can be too long for a socket.
	directory, err := os.MkdirTemp("", "firmlog")
	if err != nil {
		t.Fatal(err)
	}
	socket := filepath.Join(directory, "socket")
	d := &Daemon{TCP: reservePort(t), Unix: "unix:" + socket, Ring: "ring:" + socket, t: t, directory: directory}
	t.Cleanup(func() {
		d.Kill()
		os.RemoveAll(directory)
	})
	d.Restart()
	return d
}

// reservePort keeps other programs off the port while the daemon is down.
// Sockets that both set SO_REUSEADDR share a port while only one listens.
func reservePort(t testing.TB) string {
	t.Helper()
	check := func(err error) {
		if err != nil {
			t.Fatalf("cannot reserve a port: %v", err)
		}
	}
	holder, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
	check(err)
	t.Cleanup(func() { syscall.Close(holder) })
	check(syscall.Bind(holder, &syscall.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}}))
	check(syscall.SetsockoptInt(holder, syscall.SOL_SOCKET, syscall.SO_REUSEADDR, 1))
	bound, err := syscall.Getsockname(holder)
	check(err)
	return fmt.Sprint("127.0.0.1:", bound.(*syscall.SockaddrInet4).Port)
}

// Restart kills the daemon if it is running, and starts it on the same store and addresses.
func (d *Daemon) Restart() {
	d.t.Helper()
	d.Kill()
	process := exec.Command(cmp.Or(os.Getenv("FIRMLOGD"), "firmlogd"),
		"--data", filepath.Join(d.directory, "data"), "--medium", "emulated", "--journal-size", "16MiB",
		"--listen", d.TCP, "--socket", strings.TrimPrefix(d.Unix, "unix:"))
	process.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	messages, err := process.StderrPipe()
	if err == nil {
		err = process.Start()
	}
	if err != nil {
		d.t.Fatalf("cannot run the daemon; put firmlogd on $PATH, or set $FIRMLOGD: %v", err)
	}
	d.process = process
	defer time.AfterFunc(time.Minute, func() { process.Process.Kill() }).Stop()

	var said strings.Builder
	for lines := bufio.NewScanner(messages); lines.Scan(); {
		said.WriteString(lines.Text() + "\n")
		if strings.HasSuffix(lines.Text(), " ready") {
			go func() {
				for lines.Scan() {
				}
			}()
			return
		}
	}
	d.t.Fatalf("the daemon did not start:\n%s", &said)
}

// Kill ends the daemon at once, as a crash would.
func (d *Daemon) Kill() {
	if d.process != nil {
		d.process.Process.Kill()
		d.process.Wait()
		d.process = nil
	}
}

// Pause freezes the running daemon, so that nothing is answered until Resume.
func (d *Daemon) Pause() {
	d.t.Helper()
	d.signal(syscall.SIGSTOP)
	// This returns once all of its threads have stopped.
	if _, err := syscall.Wait4(d.process.Process.Pid, nil, syscall.WUNTRACED, nil); err != nil {
		d.t.Fatal(err)
	}
}

// Resume undoes Pause.
func (d *Daemon) Resume() {
	d.t.Helper()
	d.signal(syscall.SIGCONT)
}

func (d *Daemon) signal(signal syscall.Signal) {
	d.t.Helper()
	if d.process == nil {
		d.t.Fatal("the daemon is not running")
	}
	if err := d.process.Process.Signal(signal); err != nil {
		d.t.Fatal(err)
	}
}
