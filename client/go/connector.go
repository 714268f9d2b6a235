package firmlog

import (
	"context"
	"errors"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/keepalive"

	pb "firmlog.dev/firmlog/firmlogpb"
)

const (
	// How long an attempt waits for a lone endpoint that stays silent.
	attemptLimit = 5 * time.Second
	// The endpoints share a short timeout, but none gets less than this.
	leastAttempt = 250 * time.Millisecond
	// Connecting goes on between attempts for this long, as a slow name server needs.
	connectingLimit = 30 * time.Second
	// A call that cannot be retried first checks a link that has been quiet for
	// longer. Otherwise every restart of the daemon would cost one unknown outcome.
	freshLink  = 5 * time.Millisecond
	anySilence = time.Duration(never)

	// Fixed windows spare each answer the ping with which gRPC would size them.
	streamWindowBytes     = 2 << 20
	connectionWindowBytes = 16 << 20
)

// A link is one gRPC connection to one endpoint. It never reconnects.
type link struct {
	pb.LogServiceClient
	conn      *grpc.ClientConn
	endpoint  endpoint
	madeAt    instant
	lastHeard atomic.Int64
	// The calls on it, and the connector while it is the current one.
	users atomic.Int32
	// Nil until dialling has ended.
	dialled atomic.Pointer[dialled]
	// Done once it is closed, which may be early if its daemon went silent.
	life   context.Context
	end    context.CancelFunc
	silent atomic.Bool
}

type dialled struct {
	socket  net.Conn
	target  string
	failure *Error
}

// target is for messages.
func (l *link) target() string {
	if d := l.dialled.Load(); d != nil && d.failure == nil {
		return d.target
	}
	return l.endpoint.target
}

func (l *link) heard() { l.lastHeard.Store(int64(now())) }

func (l *link) release() {
	if l.users.Add(-1) == 0 {
		l.close()
	}
}

func (l *link) close() {
	l.end()
	// First, or gRPC would wait for room to say goodbye to a frozen daemon.
	if d := l.dialled.Load(); d != nil && d.failure == nil {
		d.socket.Close()
	}
	l.conn.Close()
}

func (l *link) probe(ctx context.Context) *Error {
	_, err := l.GetInfo(ctx, &pb.GetInfoRequest{})
	if err == nil {
		l.heard()
		return nil
	}
	if d := l.dialled.Load(); d != nil && d.failure != nil {
		return d.failure
	}
	failure := errorFromGRPC(err)
	if failure.Reason == ErrPermissionDenied {
		return failure.withOutcome(ErrNotWritten)
	}
	if strings.Contains(failure.Message, "looked like an HTTP/1.1 header") {
		return unreachable(l.target(), "it does not answer in HTTP/2: the port needs TLS, or is not for gRPC")
	}
	return unreachable(l.target(), failure.Message)
}

// A connector finds the daemon and makes unary calls. It is safe for concurrent use.
type connector struct {
	endpoints []endpoint
	route     *route
	options   Options
	// Done once the client is closed.
	lifetime context.Context
	end      context.CancelFunc

	mu   sync.Mutex
	link *link
	// The links whose endpoints have yet to answer, and that no attempt is waiting for.
	connecting map[endpoint]*link
}

func newConnector(endpoints []endpoint, options Options) *connector {
	c := &connector{endpoints: endpoints, route: newRoute(slices.Clip(endpoints)), options: options, connecting: map[endpoint]*link{}}
	c.lifetime, c.end = context.WithCancel(context.Background())
	return c
}

func (c *connector) close() {
	c.end()
	c.mu.Lock()
	l, connecting := c.link, c.connecting
	c.connecting = nil
	c.mu.Unlock()
	for _, unused := range connecting {
		unused.release()
	}
	if l != nil {
		c.drop(l)
	}
}

// bind returns a context that also ends when the client is closed.
func (c *connector) bind(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	closed := func() { cancel(errors.New(clientClosed().Message)) }
	if c.lifetime.Err() != nil {
		closed()
	}
	stop := context.AfterFunc(c.lifetime, closed)
	return ctx, func() { stop(); cancel(nil) }
}

// limit gives the default timeout to a context that has no deadline.
func (c *connector) limit(ctx context.Context) (context.Context, context.CancelFunc) {
	if _, ok := ctx.Deadline(); ok {
		return ctx, func() {}
	}
	return context.WithTimeout(ctx, c.options.Timeout)
}

// tryEndpoints makes one round of the endpoints, until an attempt succeeds.
func (c *connector) tryEndpoints(ctx context.Context, attempt func(context.Context, endpoint) *Error) *Error {
	var failure *Error
	limit := attemptLimit
	if c.route.hasChoice() {
		limit = silenceLimit
	}
	for left := c.route.roundSize(); left > 0; left-- {
		e, share := c.route.current(), limit
		if deadline, ok := ctx.Deadline(); ok {
			share = max(leastAttempt, min(time.Until(deadline)/time.Duration(left), limit))
		}
		limited, cancel := context.WithTimeout(ctx, share)
		err := attempt(limited, e)
		cancel()
		if err == nil || ctx.Err() == context.Canceled {
			return err
		}
		c.route.leave(e, err)
		// The round is worth repeating if any one endpoint is.
		if failure == nil || failure.permanent() {
			failure = err
		}
		if expired(ctx) {
			break
		}
	}
	return failure
}

// getLink returns a link that the caller must release.
func (c *connector) getLink(ctx context.Context, maxSilence time.Duration) (l *link, err *Error) {
	err = c.tryEndpoints(ctx, func(ctx context.Context, e endpoint) (err *Error) {
		l, err = c.linkTo(ctx, e, maxSilence)
		return err
	})
	return l, err
}

func (c *connector) linkTo(ctx context.Context, e endpoint, maxSilence time.Duration) (*link, *Error) {
	c.mu.Lock()
	l := c.share(e)
	c.mu.Unlock()
	if l != nil {
		if instant(l.lastHeard.Load()).add(maxSilence) >= now() || l.probe(ctx) == nil {
			return l, nil
		}
		if ctx.Err() != context.Canceled {
			c.drop(l)
		}
		l.release()
	}

	var err *Error
	if l = c.takeConnecting(e); l == nil {
		if l, err = c.newLink(e); err != nil {
			return nil, err
		}
	}
	if err := l.probe(ctx); err != nil {
		if expired(ctx) {
			l = c.keepConnecting(l)
		}
		if l != nil {
			l.release()
		}
		// crypto/tls withholds a certificate whose authority the daemon does not list.
		if own := c.options.TLS; own != nil && len(own.Certificates) > 0 && strings.Contains(err.Message, "certificate required") {
			err.Message += ": it does not trust the authority of the client's certificate"
		}
		return nil, err
	}
	// Of several goroutines that connected at once, the first wins.
	c.mu.Lock()
	spare := l
	if l = c.share(e); l == nil && c.lifetime.Err() == nil {
		spare, c.link = c.link, spare
		l = c.share(e)
		if c.route.hasChoice() {
			go c.watch(l)
		}
	}
	c.mu.Unlock()
	if spare != nil {
		spare.release()
	}
	if l == nil {
		return nil, clientClosed()
	}
	return l, nil
}

// takeConnecting returns the link that an earlier attempt left, or nil.
func (c *connector) takeConnecting(e endpoint) *link {
	c.mu.Lock()
	defer c.mu.Unlock()
	for place, l := range c.connecting {
		if now() > l.madeAt.add(connectingLimit) {
			delete(c.connecting, place)
			l.release()
		}
	}
	l := c.connecting[e]
	delete(c.connecting, e)
	return l
}

// keepConnecting keeps the older of two links to one endpoint, and returns the other or nil.
func (c *connector) keepConnecting(l *link) *link {
	c.mu.Lock()
	defer c.mu.Unlock()
	other := c.connecting[l.endpoint]
	if c.connecting == nil || other != nil && other.madeAt < l.madeAt {
		return l
	}
	c.connecting[l.endpoint] = l
	return other
}

// isConnecting reports whether an endpoint has yet to answer or to refuse.
func (c *connector) isConnecting() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.connecting) > 0
}

// share returns the current link, if it is to that endpoint. It needs mu.
func (c *connector) share(e endpoint) *link {
	if c.link == nil || c.link.endpoint != e {
		return nil
	}
	c.link.users.Add(1)
	return c.link
}

// drop keeps later calls off the link.
func (c *connector) drop(l *link) {
	c.mu.Lock()
	current := c.link == l
	if current {
		c.link = nil
	}
	c.mu.Unlock()
	if current {
		l.release()
	}
}

// reroute reports whether a call that failed so is worth making again, and if it
// is, turns to the endpoint for that.
func (c *connector) reroute(l *link, failure *Error) bool {
	if failure.connectionLost() {
		c.drop(l)
	} else if !failure.groupRefusal() {
		return false
	}
	c.route.leave(l.endpoint, failure)
	return !c.route.final(failure)
}

// newLink dials for gRPC, to keep the cause of a failure and the choice of when
// and where to try again.
func (c *connector) newLink(e endpoint) (*link, *Error) {
	l := &link{endpoint: e, madeAt: now()}
	l.users.Store(1)

	authority, security := "localhost", insecure.NewCredentials()
	if !e.local {
		authority = e.target
		if c.options.TLS != nil {
			security = credentials.NewTLS(c.options.TLS)
		}
	}
	options := []grpc.DialOption{
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) {
			if l.dialled.Load() != nil {
				return nil, errors.New("the connection was lost")
			}
			socket, target, failure := e.dial(ctx)
			l.dialled.Store(&dialled{socket, target, failure})
			return socket, failure.orNil()
		}),
		grpc.WithTransportCredentials(security),
		grpc.WithDisableRetry(),
		grpc.WithIdleTimeout(0),
		grpc.WithStaticStreamWindowSize(streamWindowBytes),
		grpc.WithStaticConnWindowSize(connectionWindowBytes),
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: 20 * time.Second, Timeout: 10 * time.Second}),
	}
	if c.options.Token != "" {
		options = append(options, grpc.WithPerRPCCredentials(bearer(c.options.Token)))
	}
	conn, err := grpc.NewClient("passthrough:///"+authority, options...)
	if err != nil {
		return nil, refusal(ErrInvalidArgument, "cannot use the address %q: %v", e.target, err)
	}
	l.conn, l.LogServiceClient = conn, pb.NewLogServiceClient(conn)
	l.life, l.end = context.WithCancel(context.Background())
	return l, nil
}

type bearer string

func (b bearer) GetRequestMetadata(context.Context, ...string) (map[string]string, error) {
	return map[string]string{"authorization": "Bearer " + string(b)}, nil
}

// The daemon's Unix socket has no TLS.
func (bearer) RequireTransportSecurity() bool { return false }

// An effect says whether a call may be sent again after it may have arrived.
type effect bool

const (
	reads   effect = false
	changes effect = true
)

// invoke makes a unary call, waiting for a connection until its deadline.
func invoke[Request, Response any](
	ctx context.Context, c *connector, effect effect,
	method func(pb.LogServiceClient, context.Context, *Request, ...grpc.CallOption) (*Response, error),
	request *Request,
) (*Response, *Error) {
	ctx, unlimit := c.limit(ctx)
	defer unlimit()
	ctx, unbind := c.bind(ctx)
	defer unbind()
	maxSilence := anySilence
	if effect == changes {
		maxSilence = freshLink
	}

	var cause *Error
	for pace := new(backoff); ctx.Err() == nil; pace.pause(ctx, c.route.maxPause()) {
		l, failure := c.getLink(ctx, maxSilence)
		if failure == nil {
			response, err := method(l, ctx, request)
			if err == nil {
				l.heard()
				l.release()
				return response, nil
			}
			failure = l.explain(err)
			if effect == reads {
				failure.Outcome = ErrNotWritten
			}
			again := false
			if failure.connectionLost() && ctx.Err() != nil || failure.Reason == ErrDeadlineExceeded && cause.groupRefusal() {
				failure = gaveUp(ctx, cause).withOutcome(failure.Outcome)
			} else {
				again = c.reroute(l, failure) && failure.Outcome == ErrNotWritten
			}
			l.release()
			if !again {
				return nil, failure
			}
		} else if failure.permanent() {
			return nil, failure
		}
		// An attempt that the deadline cut short says little.
		if cause == nil || !expired(ctx) {
			cause = blame(cause, failure)
		}
	}
	return nil, gaveUp(ctx, cause)
}
