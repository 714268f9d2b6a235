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
	"regexp"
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

const hostPattern = `([\w.-]+|\[[\w.:-]+\])`

// Why a text is not HOST:PORT: the first that matches.
var addressFaults = [][2]string{
	{`^$`, "an entry is empty"},
	{`[^\x00-\x7f]`, "it has a character that is not ASCII"},
	{`://`, "a URL is not an address"},
	{`/`, "a path needs unix: or ring:"},
	{`[\s;]`, "only commas separate addresses"},
	{`^(:[^:]*|\d+)$`, "it has no host, such as 127.0.0.1"},
	{`^` + hostPattern + `$`, "it has no port, such as 7420"},
	{`^(:|[^\[].*:).*:`, "an IPv6 host goes in brackets, like [::1]:7420"},
	{`^` + hostPattern + `:[^:]*$`, "its port is not a number from 1 to 65535"},
}

func parseAddress(address string) ([]endpoint, *Error) {
	source := ""
	if address == "" {
		address, source = cmp.Or(os.Getenv("FIRMLOG_SERVER"), defaultAddress), " in $FIRMLOG_SERVER"
	}
	var endpoints []endpoint
	for text := range strings.SplitSeq(address, ",") {
		text = strings.TrimSpace(text)
		e := endpoint{target: text}
		if scheme, path, found := strings.Cut(text, ":"); found && (scheme == "ring" || scheme == "unix") {
			e = endpoint{target: path, local: true, ring: scheme == "ring"}
		}
		if fault := e.fault(); fault != "" {
			return nil, refusal(ErrInvalidArgument, "bad address %.128q%s: %s; use HOST:PORT, unix:PATH or ring:PATH",
				cmp.Or(text, address), source, fault)
		}
		endpoints = append(endpoints, e)
	}
	return endpoints, nil
}

// fault is empty if it can name a daemon.
func (e endpoint) fault() string {
	switch text := e.target; {
	case !e.local && isHostAndPort(text):
	case !e.local:
		for _, fault := range addressFaults {
			if regexp.MustCompile(fault[0]).MatchString(text) {
				return fault[1]
			}
		}
		return "its host has a character that no name has"
	case e.ring && !ring.Supported:
		return "the ring needs Linux"
	case len(text) > maxSocketPathBytes || strings.Contains(text, "\x00"):
		return fmt.Sprintf("a socket's path has at most %d bytes, and no NUL", maxSocketPathBytes)
	case text == "//":
		return "a URL is not an address"
	case strings.HasPrefix(text, "~") || strings.HasPrefix(text, "$"):
		return "the shell has not expanded its " + text[:1]
	case strings.HasPrefix(text, " "):
		return "a space follows the colon"
	}
	return ""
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
	if !e.local {
		conn, err := dialTCP(ctx, e.target)
		if err != nil {
			return nil, "", unreachable(e.target, err)
		}
		return conn, e.target, nil
	}
	targets := []string{e.target}
	if e.target == "" {
		targets = defaultSockets(os.Geteuid())
	}
	var failure *Error
	for _, target := range targets {
		name := target
		if strings.HasPrefix(name, "@") {
			name = "./" + name // Package net would take it for an abstract socket.
		}
		conn, err := new(net.Dialer).DialContext(ctx, "unix", name)
		switch {
		case err == nil:
			return conn, target, nil
		case errors.Is(err, fs.ErrPermission):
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
