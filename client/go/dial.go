package firmlog

import (
	"cmp"
	"context"
	"errors"
	"net"
	"time"
)

// How long one of a name's addresses is tried alone before the next joins it.
const dialStagger = 250 * time.Millisecond

// dialTCP races the host's addresses. A net.Dialer would wait out one that drops
// packets before it tried the next of the same family.
func dialTCP(ctx context.Context, target string) (net.Conn, error) {
	host, port, _ := net.SplitHostPort(target)
	addresses, err := net.DefaultResolver.LookupHost(ctx, host)
	if err != nil {
		return nil, err
	}
	return dialFirst(ctx, addresses, port)
}

func dialFirst(ctx context.Context, addresses []string, port string) (net.Conn, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	connected, failed := make(chan net.Conn), make(chan error, len(addresses))
	dial := func(address string) {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", net.JoinHostPort(address, port))
		if err == nil {
			select {
			case connected <- conn:
				return
			case <-ctx.Done():
				conn.Close()
			}
		}
		failed <- cmp.Or(errors.Unwrap(err), err, ctx.Err())
	}
	var failure error
	for started, left := 0, len(addresses); left > 0; {
		var next <-chan time.Time
		if started < len(addresses) {
			go dial(addresses[started])
			started++
			next = time.After(dialStagger)
		}
		select {
		case conn := <-connected:
			return conn, nil
		case err := <-failed:
			failure = cmp.Or(failure, err)
			left--
		case <-next:
		}
	}
	return nil, failure
}
