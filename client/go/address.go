package firmlog

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"

	"firmlog.dev/firmlog/internal/ring"
)

const (
	defaultAddress     = "127.0.0.1:7420"
	rootSocket         = "/run/firmlog/firmlog.sock"
	maxSocketPathBytes = 107
)

type endpoint struct {
	// HOST:PORT or a socket's path, which is empty for the default.
	target string
	local  bool
	ring   bool
}

func parseAddress(address string) ([]endpoint, *Error) {
	var endpoints []endpoint
	for text := range strings.SplitSeq(cmp.Or(address, os.Getenv("FIRMLOG_SERVER"), defaultAddress), ",") {
		text = strings.TrimSpace(text)
		scheme, path, found := strings.Cut(text, ":")
		switch {
		case !found || scheme != "ring" && scheme != "unix":
			if !isHostAndPort(text) {
				return nil, refusal(ErrInvalidArgument, "bad address %.128q: use HOST:PORT, unix:PATH or ring:PATH", text)
			}
			endpoints = append(endpoints, endpoint{target: text})
		case scheme == "ring" && !ring.Supported:
			return nil, refusal(ErrInvalidArgument, "bad address %.128q: the ring needs Linux; use HOST:PORT", text)
		case len(path) > maxSocketPathBytes || strings.Contains(path, "\x00"):
			return nil, refusal(ErrInvalidArgument, "bad socket path %.128q: use at most %d bytes, and no NUL",
				path, maxSocketPathBytes)
		default:
			endpoints = append(endpoints, endpoint{target: path, local: true, ring: scheme == "ring"})
		}
	}
	return endpoints, nil
}

func isHostAndPort(text string) bool {
	host, digits, err := net.SplitHostPort(text)
	port, badPort := strconv.ParseUint(digits, 10, 16)
	return err == nil && host != "" && consistsOf(host, "._-:") && badPort == nil && port != 0
}

func unreachable(target string, cause any) *Error {
	return refusal(ErrUnavailable, "cannot reach a daemon at %q: %v", target, cause)
}

// dial also returns the target that it reached.
func (e endpoint) dial(ctx context.Context) (net.Conn, string, *Error) {
	network, targets := "tcp", []string{e.target}
	if e.local {
		network = "unix"
		if e.target == "" {
			targets = defaultSockets(os.Geteuid())
		}
	}
	var failure *Error
	for _, target := range targets {
		name := target
		if strings.HasPrefix(name, "@") {
			name = "./" + name // Package net would take it for an abstract socket.
		}
		conn, err := new(net.Dialer).DialContext(ctx, network, name)
		switch {
		case err == nil:
			return conn, target, nil
		case e.local && errors.Is(err, fs.ErrPermission):
			failure = forbidden(target)
		case failure == nil:
			failure = unreachable(target, cmp.Or(errors.Unwrap(err), err))
		}
	}
	return nil, "", failure
}

func defaultSockets(uid int) []string {
	if uid == 0 {
		return []string{rootSocket}
	}
	directory := "/tmp/firmlog-" + strconv.Itoa(uid)
	if runtime := os.Getenv("XDG_RUNTIME_DIR"); strings.HasPrefix(runtime, "/") {
		directory = runtime + "/firmlog"
	}
	// Anybody can make a directory in /tmp, and listen there for our records.
	info, err := os.Lstat(directory)
	if err == nil {
		if owner, _ := ring.Owner(info); owner != uid || !info.IsDir() {
			return []string{rootSocket}
		}
	}
	return []string{directory + "/firmlog.sock", rootSocket}
}

// forbidden names what bars the way: the deepest part of the path that can
// still be seen.
func forbidden(path string) *Error {
	barrier, what := path, "it"
	info, err := os.Stat(barrier)
	for err != nil {
		if barrier == filepath.Dir(barrier) {
			return refusal(ErrPermissionDenied, "no permission to use the socket %q", path)
		}
		barrier = filepath.Dir(barrier)
		what = fmt.Sprintf("its directory %q", barrier)
		info, err = os.Stat(barrier)
	}
	_, gid := ring.Owner(info)
	name := strconv.Itoa(gid)
	if group, err := user.LookupGroupId(name); err == nil {
		name = group.Name
	}
	return refusal(ErrPermissionDenied, "no permission to use the socket %q: %s belongs to group %q and has "+
		"mode %04o; join that group, or have the daemon use another", path, what, name, info.Mode().Perm())
}
