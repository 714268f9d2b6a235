// Package firmlog is the Go client of firmlog, a daemon that keeps named logs
// and gives each record a log sequence number (LSN) once it is durable.
//
//	client, err := firmlog.Connect(ctx, "ring:", nil) // Or "HOST:PORT".
//	if err != nil {
//		return err
//	}
//	defer client.Close()
//	stored, err := client.Log("orders").Append(ctx, []byte("hello"))
//
// A call has its context's deadline, or else [Options.Timeout]. Until then the
// client reconnects, and retries appends so that each is stored exactly once.
// Each failure is an [*Error], which says whether the call may have taken effect.
package firmlog

import (
	"cmp"
	"context"
	"crypto/tls"
	"iter"
	"strings"
	"time"

	pb "firmlog.dev/firmlog/firmlogpb"
)

// Options may be left zero.
type Options struct {
	// Timeout limits a call, retries included, whose context has no deadline.
	// The default is 30 s.
	Timeout time.Duration
	// ConnectWait is how long Connect keeps trying. By default it tries each
	// endpoint once, and gives one that is silent until the timeout.
	ConnectWait time.Duration
	// Spin is how long a caller polls the ring for its answer before it sleeps.
	// The default is 500 µs, and a negative one means never.
	Spin time.Duration
	// MaxBufferedBytes bounds the appends that are accepted but not answered.
	// Past it, callers wait. The default is 32 MiB.
	MaxBufferedBytes int
	// AtMostOnce makes what was in flight on a lost connection fail at once with an
	// unknown outcome, except for a named writer's appends.
	AtMostOnce bool
	// TLS, if set, is used for HOST:PORT endpoints.
	TLS *tls.Config
	// Token is sent with every gRPC call as "authorization: Bearer TOKEN".
	Token string
}

func (o *Options) withDefaults() (Options, *Error) {
	options := *cmp.Or(o, &Options{})
	if options.Timeout < 0 || options.ConnectWait < 0 || options.MaxBufferedBytes < 0 {
		return options, refusal(ErrInvalidArgument, "Timeout, ConnectWait and MaxBufferedBytes must not be negative")
	}
	if strings.ContainsFunc(options.Token, unprintable) || strings.Contains(options.Token, " ") {
		return options, refusal(ErrInvalidArgument, "the token must be printable ASCII, without spaces")
	}
	options.Timeout = cmp.Or(options.Timeout, 30*time.Second)
	options.Spin = cmp.Or(options.Spin, 500*time.Microsecond)
	options.MaxBufferedBytes = cmp.Or(options.MaxBufferedBytes, 32<<20)
	options.TLS = options.TLS.Clone()
	return options, nil
}

// A Client is safe for concurrent use, and meant to be shared.
type Client struct {
	connector *connector
	pipeline  *pipeline
	spools    spools
}

// newClient connects to nothing yet.
func newClient(endpoints []endpoint, options Options) *Client {
	c := &Client{connector: newConnector(endpoints, options)}
	c.pipeline = newPipeline(c.connector)
	return c
}

// Connect reaches a daemon. The address is HOST:PORT, unix:PATH, ring:PATH or a
// comma-separated list of them, and an empty PATH is the default socket. An
// empty address means $FIRMLOG_SERVER, else 127.0.0.1:7420.
//
// The context limits only this call. The options may be nil.
func Connect(ctx context.Context, address string, options *Options) (*Client, error) {
	endpoints, err := parseAddress(address)
	if err != nil {
		return nil, err
	}
	settings, err := options.withDefaults()
	if err != nil {
		return nil, err
	}
	c := newClient(endpoints, settings)
	limit := max(settings.ConnectWait, settings.Timeout)
	if deadline, ok := ctx.Deadline(); ok {
		limit = time.Until(deadline)
	}
	patience, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	giveUp := now().add(settings.ConnectWait)
	for pace := new(backoff); ; {
		failure := c.reach(patience)
		if failure == nil {
			return c, nil
		}
		// An attempt that the deadline cut short says little.
		if err == nil || !expired(patience) {
			err = failure
		}
		if err.permanent() || expired(patience) || now() >= giveUp && !c.connector.isConnecting() {
			break
		}
		pace.pause(patience, min(c.connector.route.maxPause(), time.Duration(giveUp-now())))
	}
	c.Close()
	if expired(ctx) {
		return nil, gaveUp(ctx, err)
	}
	return nil, err
}

func (c *Client) reach(ctx context.Context) *Error {
	return c.connector.tryEndpoints(ctx, func(ctx context.Context, e endpoint) *Error {
		if !e.ring {
			l, err := c.connector.linkTo(ctx, e, anySilence)
			if err == nil {
				l.release()
			}
			return err
		}
		s, err := openRingSession(ctx, c.pipeline, e)
		if err == nil {
			c.pipeline.mu.Lock()
			defer c.pipeline.mu.Unlock()
			c.pipeline.startSession(s)
		}
		return err
	})
}

// Flush waits for the answers to all appends so far, those of writers included.
// It returns the first failure of an asynchronous one since the last Flush.
func (c *Client) Flush(ctx context.Context) error {
	return cmp.Or(c.spools.flush(ctx, false), c.pipeline.flush(ctx)).orNil()
}

// Close refuses new appends, flushes, and cancels reads and other calls. It
// returns what Flush would, and may be called again.
func (c *Client) Close() error { return c.Shutdown(context.Background()) }

// Shutdown is [Client.Close], except that the appends that are unanswered when
// the context ends fail as [ErrCancelled].
func (c *Client) Shutdown(ctx context.Context) error {
	return cmp.Or(c.spools.flush(ctx, true), c.pipeline.close(ctx)).orNil()
}

// ServerInfo describes the daemon and its store.
type ServerInfo struct {
	Version string
	// StoreID is the store's UUID.
	StoreID string
	// Medium is "dax", "block" or "emulated".
	Medium string
	// Survives is what an acknowledged record does: "power loss" or "process crash".
	Survives     string
	JournalBytes uint64
	// JournalUsedBytes are not yet covered by a checkpoint.
	JournalUsedBytes uint64
	LogCount         uint64
	// AppendedBatches, AppendedRecords and Barriers count from the daemon's start.
	AppendedBatches uint64
	AppendedRecords uint64
	Barriers        uint64
	// DiskFull means that appends are being refused for lack of space.
	DiskFull bool
	// Role is "single" or the daemon's role in its Group.
	Role  string
	Group string
	// FormatLevel is the store's. A daemon that supports only a lower one cannot open it.
	FormatLevel uint32
	// Member is the daemon's name in its Group.
	Member string
	// Refusal, if not nil, is the [*Error] that an append sent to this daemon
	// would get now, whatever its log.
	Refusal error
}

// Info describes the daemon.
func (c *Client) Info(ctx context.Context) (ServerInfo, error) {
	r, err := invoke(ctx, c.connector, reads, pb.LogServiceClient.GetInfo, &pb.GetInfoRequest{})
	if err != nil {
		return ServerInfo{}, err
	}
	var refused error
	if r.Refusal != nil {
		refused = errorFromProto(r.Refusal)
	}
	return ServerInfo{
		Version: r.Version, StoreID: r.StoreId, Medium: r.Medium, Survives: r.Survives,
		JournalBytes: r.JournalBytes, JournalUsedBytes: r.JournalUsedBytes, LogCount: r.LogCount,
		AppendedBatches: r.AppendedBatches, AppendedRecords: r.AppendedRecords, Barriers: r.Barriers,
		DiskFull: r.DiskFull, Role: r.Role, Group: r.Group, FormatLevel: r.FormatLevel,
		Member: r.Member, Refusal: refused,
	}, nil
}

// Logs yields the logs whose names start with the prefix, in name order. It
// fetches them a page at a time. An error is the last thing that it yields.
func (c *Client) Logs(ctx context.Context, prefix string) iter.Seq2[LogInfo, error] {
	return func(yield func(LogInfo, error) bool) {
		// No name starts with something that is not a name itself.
		if prefix != "" && checkName("log", prefix) != nil {
			return
		}
		for token, more := "", true; more; more = token != "" {
			page, err := invoke(ctx, c.connector, reads, pb.LogServiceClient.ListLogs,
				&pb.ListLogsRequest{Prefix: prefix, PageToken: token})
			if err != nil {
				yield(LogInfo{}, err)
				return
			}
			for _, log := range page.Logs {
				if !yield(logFromProto(log), nil) {
					return
				}
			}
			token = page.NextPageToken
		}
	}
}
