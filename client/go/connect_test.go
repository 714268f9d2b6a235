//go:build linux

package firmlog

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/netip"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"firmlog.dev/firmlog/firmlogtest"
)

func TestBadAddressesAndOptionsAreNamed(t *testing.T) {
	for _, address := range []string{
		"host", "host:0", "host:65536", "host:+1", ":1", "::1:1", "http://host:1", "ring:a,", "ring",
		"unix:" + strings.Repeat("x", 108), "ring:a\x00",
	} {
		_, err := parseAddress(address)
		wantError(t, err.orNil(), ErrInvalidArgument, ErrNotWritten)
	}
	t.Setenv("FIRMLOG_SERVER", "[::1]:1 , unix:, ring:/a:b")
	want := []endpoint{{target: "[::1]:1"}, {local: true}, {target: "/a:b", local: true, ring: true}}
	if got, err := parseAddress(""); !slices.Equal(got, want) {
		t.Errorf("got %v, %v", got, err)
	}
	nowhere := "unix:" + filepath.Join(t.TempDir(), "s")
	for _, options := range []Options{{Timeout: -1}, {MaxBufferedBytes: -1}, {Token: "a\nb"}, {Token: "a b"}} {
		wantError(t, errOf(Connect(t.Context(), nowhere, &options)), ErrInvalidArgument)
	}
}

func TestAnAddressThatDropsPacketsHidesNoOther(t *testing.T) {
	f := &fixture{T: t, ctx: t.Context(), daemon: firmlogtest.Start(t)}
	daemon := netip.MustParseAddrPort(f.daemon.TCP)
	// A listener whose queue is full answers nothing.
	hole, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
	f.check(err)
	defer syscall.Close(hole)
	f.check(syscall.Bind(hole, &syscall.SockaddrInet4{Addr: [4]byte{127, 0, 0, 2}, Port: int(daemon.Port())}))
	f.check(syscall.Listen(hole, 0))
	port := strconv.Itoa(int(daemon.Port()))
	filler, err := net.Dial("tcp", "127.0.0.2:"+port)
	f.check(err)
	defer filler.Close()

	conn, err := dialFirst(f.timeout(time.Minute), []string{"127.0.0.2", "127.0.0.1"}, port)
	f.check(err)
	defer conn.Close()
	if conn.RemoteAddr().String() != f.daemon.TCP {
		t.Errorf("reached %v", conn.RemoteAddr())
	}
}

func TestTheDefaultSocketIsNeverInAnotherUsersDirectory(t *testing.T) {
	runtime := t.TempDir()
	t.Setenv("XDG_RUNTIME_DIR", runtime)
	stranger := os.Geteuid() + 1
	if got := defaultSockets(stranger); !slices.Equal(got, []string{runtime + "/firmlog/firmlog.sock", rootSocket}) {
		t.Errorf("got %v", got)
	}
	if err := os.Mkdir(runtime+"/firmlog", 0o700); err != nil {
		t.Fatal(err)
	}
	if got := defaultSockets(stranger); !slices.Equal(got, []string{rootSocket}) {
		t.Errorf("got %v", got)
	}
}

func TestAForbiddenSocketNamesWhatBarsTheWay(t *testing.T) {
	directory := t.TempDir()
	if err := os.Chmod(directory, 0o750); err != nil {
		t.Fatal(err)
	}
	err := forbidden(directory + "/hidden/socket")
	wantError(t, err, ErrPermissionDenied, ErrNotWritten)
	if !strings.Contains(err.Message, `directory "`+directory+`" belongs to group`) || !strings.Contains(err.Message, "0750") {
		t.Errorf("got %v", err)
	}
}

func TestConnectFailsAtOnceUnlessToldToWait(t *testing.T) {
	onEachTransport(t, nil, func(f *fixture) {
		f.daemon.Kill()
		wantError(f, errOf(Connect(f.ctx, f.address, nil)), ErrUnavailable, ErrNotWritten)
		patient := &Options{ConnectWait: time.Minute}
		wantError(f, errOf(Connect(f.timeout(20*time.Millisecond), f.address, patient)), context.DeadlineExceeded)
		connected := make(chan error)
		go func() {
			client, err := Connect(f.ctx, f.address, patient)
			if err == nil {
				err = client.Close()
			}
			connected <- err
		}()
		f.daemon.Restart()
		f.check(<-connected)
	})
}

func TestAStrangerOnTheSocketIsNoRing(t *testing.T) {
	for answer, want := range map[string]string{
		"":                       "hung up",
		strings.Repeat("x", 256): "something else",
		"FIRMRING\x01\x00\x00\x00" + strings.Repeat("\x00", 244):                     "no ring came",
		"FIRMRING\x01\x00\x00\x00\x12\x00\x04\x00full" + strings.Repeat("\x00", 236): "full (limit_reached",
	} {
		path := filepath.Join(t.TempDir(), "s")
		listener, err := net.Listen("unix", path)
		if err != nil {
			t.Fatal(err)
		}
		defer listener.Close()
		go func() {
			if peer, err := listener.Accept(); err == nil {
				io.ReadFull(peer, make([]byte, 16))
				io.WriteString(peer, answer)
				peer.Close()
			}
		}()
		if _, err := Connect(t.Context(), "ring:"+path, nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

// The daemon is behind a proxy that ends TLS and checks the token.
func TestTLSAndTheTokenReachEveryCall(t *testing.T) {
	f := &fixture{T: t, ctx: t.Context(), daemon: firmlogtest.Start(t)}
	plain := &http.Transport{Protocols: new(http.Protocols)}
	plain.Protocols.SetUnencryptedHTTP2(true)
	defer plain.CloseIdleConnections()
	forward := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: f.daemon.TCP})
	forward.Transport = plain
	proxy := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer secret" {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		forward.ServeHTTP(w, r)
	}))
	proxy.EnableHTTP2 = true
	proxy.StartTLS()
	t.Cleanup(proxy.Close)
	address := proxy.Listener.Addr().String()
	trust := &tls.Config{RootCAs: x509.NewCertPool()}

	_, err := Connect(f.ctx, address, &Options{TLS: trust, Token: "secret"})
	if wantError(t, err, ErrUnavailable); !strings.Contains(err.Error(), "certificate") {
		t.Errorf("got %v", err)
	}
	trust.RootCAs.AddCert(proxy.Certificate())
	wantError(t, errOf(Connect(f.ctx, address, &Options{TLS: trust, Token: "wrong", ConnectWait: time.Hour})),
		ErrPermissionDenied, ErrNotWritten)

	f.log = f.connect(address, &Options{TLS: trust, Token: "secret"}).Log("log")
	f.ok(f.log.Create(f.ctx, Settings{}))
	f.ok(f.log.Append(f.ctx, []byte("a")))
	f.wantBodies("a")
}
