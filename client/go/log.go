package firmlog

import (
	"cmp"
	"context"
	"math"
	"time"

	"google.golang.org/grpc"

	pb "firmlog.dev/firmlog/firmlogpb"
)

// A Log names a log on a client's daemon. It is a small value that holds no
// resources, and is safe for concurrent use.
type Log struct {
	client *Client
	name   string
	id     uint64
}

// Log makes no call, and the log need not exist yet. A name is 1 to 128 ASCII
// letters, digits and "._-:", and starts with a letter, a digit or "_".
func (c *Client) Log(name string) Log { return Log{client: c, name: name} }

// Name returns the log's name.
func (l Log) Name() string { return l.name }

// WithID returns a Log whose calls fail as [ErrLogReplaced] unless the log has
// this id. 0 means any.
func (l Log) WithID(id uint64) Log {
	l.id = id
	return l
}

// invokeOn is invoke for a request about one log, whose names it checks first.
func invokeOn[Request, Response any](
	ctx context.Context, l Log, effect effect,
	method func(pb.LogServiceClient, context.Context, *Request, ...grpc.CallOption) (*Response, error),
	request *Request,
) (*Response, *Error) {
	err := checkName("log", l.name)
	switch r := any(request).(type) {
	case interface{ GetCursor() string }:
		err = cmp.Or(err, checkName("cursor", r.GetCursor()))
	case interface{ GetProducer() string }:
		err = cmp.Or(err, checkName("producer", r.GetProducer()))
	case interface{ GetQueue() string }:
		err = cmp.Or(err, checkName("queue", r.GetQueue()))
	}
	if err != nil {
		return nil, err
	}
	return invoke(ctx, l.client.connector, effect, method, request)
}

// WhenFull is what happens when a log holds more than its MaxBytes.
type WhenFull int32

const (
	// DropOldest trims the oldest records. It is the default.
	DropOldest = WhenFull(pb.WhenFull_WHEN_FULL_DROP_OLDEST)
	// Refuse fails appends as [ErrQuotaExceeded].
	Refuse = WhenFull(pb.WhenFull_WHEN_FULL_REFUSE)
)

// Settings are a log's. The zero value keeps everything, and retention never
// passes a holding cursor, or a record that a queue has not finished.
type Settings struct {
	// IndexKeys tracks each key's last LSN. It is fixed when the log is created.
	IndexKeys bool
	// MaxAge, if not 0, trims older records. It is rounded up to whole seconds.
	MaxAge time.Duration
	// MaxBytes, if not 0, limits [LogInfo.StoredBytes].
	MaxBytes uint64
	WhenFull WhenFull
	// TrimConsumed trims what every holding cursor and queue has passed, if there are any.
	TrimConsumed bool
	// Protected refuses trim, delete and any change of settings but clearing this.
	Protected bool
	// ForgetKeys makes a key new again once its latest record is trimmed. It needs IndexKeys.
	ForgetKeys bool
}

// A SettingsUpdate changes the [Settings] that are set in it.
type SettingsUpdate struct {
	MaxAge       *time.Duration
	MaxBytes     *uint64
	WhenFull     WhenFull
	TrimConsumed *bool
	Protected    *bool
	// FenceToken is the log's. A fenced log needs it for a change that can drop records.
	FenceToken uint64
	ForgetKeys *bool
}

// LogInfo is a log at one moment. It holds the LSNs [FirstLSN, NextLSN).
type LogInfo struct {
	Name string
	// ID is never reused in a store.
	ID       uint64
	FirstLSN uint64
	NextLSN  uint64
	// StoredBytes is the size of its records before compression, framing included.
	StoredBytes uint64
	Created     time.Time
	// LastAppend is zero if it never had a record.
	LastAppend time.Time
	// FenceToken is 0 if it was never fenced.
	FenceToken uint64
	KeyCount   uint64
	Settings   Settings
	// HeldBy is the holding cursor that is furthest behind, if there is one. If a
	// queue is further behind, it is "queue NAME".
	HeldBy string
	// PreviousID is not 0 if a restore or a repair has rewound the log. LSNs
	// below RewoundToLSN mean what they did under that id.
	PreviousID   uint64
	RewoundToLSN uint64
	// DiskBytes is about what its records take on the disk of the daemon that
	// answers, and TieredBytes what their objects take in the bucket.
	DiskBytes   uint64
	TieredBytes uint64
}

func logFromProto(log *pb.Log) LogInfo {
	if log == nil {
		return LogInfo{}
	}
	s := log.Settings
	info := LogInfo{
		Name: log.Name, ID: log.Id, FirstLSN: log.FirstLsn, NextLSN: log.NextLsn,
		StoredBytes: log.StoredBytes, Created: time.Unix(0, log.CreatedUnixNanos),
		FenceToken: log.FenceToken, KeyCount: log.KeyCount, HeldBy: log.HeldBy,
		PreviousID: log.PreviousId, RewoundToLSN: log.RewoundToLsn,
		DiskBytes: log.DiskBytes, TieredBytes: log.TieredBytes,
		Settings: Settings{
			IndexKeys:    s.GetIndexKeys(),
			MaxAge:       time.Duration(min(s.GetMaxAgeSeconds(), uint64(math.MaxInt64/time.Second))) * time.Second,
			MaxBytes:     s.GetMaxBytes(),
			WhenFull:     WhenFull(s.GetWhenFull()),
			TrimConsumed: s.GetTrimConsumed(),
			Protected:    s.GetIsProtected(),
			ForgetKeys:   s.GetForgetKeys(),
		},
	}
	if log.LastAppendUnixNanos != 0 {
		info.LastAppend = time.Unix(0, log.LastAppendUnixNanos)
	}
	return info
}

// wholeSeconds rounds up, so that nothing is trimmed early and only 0 means no limit.
func wholeSeconds(age time.Duration) (uint64, *Error) {
	if age < 0 {
		return 0, refusal(ErrInvalidArgument, "MaxAge is negative: %v", age)
	}
	return (uint64(age) + uint64(time.Second) - 1) / uint64(time.Second), nil
}

// Create makes the log, or fails as [ErrLogExists]. Nothing else creates one.
func (l Log) Create(ctx context.Context, s Settings) (LogInfo, error) {
	seconds, err := wholeSeconds(s.MaxAge)
	if err != nil {
		return LogInfo{}, err
	}
	r, err := invokeOn(ctx, l, changes, pb.LogServiceClient.CreateLog, &pb.CreateLogRequest{
		Log: l.name,
		Settings: &pb.LogSettings{
			IndexKeys: s.IndexKeys, MaxAgeSeconds: seconds, MaxBytes: s.MaxBytes,
			WhenFull: pb.WhenFull(s.WhenFull), TrimConsumed: s.TrimConsumed, IsProtected: s.Protected,
			ForgetKeys: s.ForgetKeys,
		},
	})
	return logFromProto(r.GetLog()), err.orNil()
}

// Update changes the log's settings.
func (l Log) Update(ctx context.Context, u SettingsUpdate) (LogInfo, error) {
	request := &pb.UpdateLogRequest{
		Log: l.name, LogId: l.id, MaxBytes: u.MaxBytes, WhenFull: pb.WhenFull(u.WhenFull),
		TrimConsumed: u.TrimConsumed, IsProtected: u.Protected, ForgetKeys: u.ForgetKeys, FenceToken: u.FenceToken,
	}
	if u.MaxAge != nil {
		seconds, err := wholeSeconds(*u.MaxAge)
		if err != nil {
			return LogInfo{}, err
		}
		request.MaxAgeSeconds = &seconds
	}
	r, err := invokeOn(ctx, l, changes, pb.LogServiceClient.UpdateLog, request)
	return logFromProto(r.GetLog()), err.orNil()
}

// Describe returns the log's range, settings and fence token.
func (l Log) Describe(ctx context.Context) (LogInfo, error) {
	r, err := invokeOn(ctx, l, reads, pb.LogServiceClient.DescribeLog,
		&pb.DescribeLogRequest{Log: l.name, LogId: l.id})
	return logFromProto(r.GetLog()), err.orNil()
}

// Delete removes the log with its records, keys, producers, cursors and queues.
// The token is 0 for a log that was never fenced.
func (l Log) Delete(ctx context.Context, fenceToken uint64) error {
	_, err := invokeOn(ctx, l, changes, pb.LogServiceClient.DeleteLog,
		&pb.DeleteLogRequest{Log: l.name, LogId: l.id, FenceToken: fenceToken})
	return err.orNil()
}

// A Fence says that nothing sent with an older token commits at or after NextLSN.
type Fence struct {
	FenceToken uint64
	NextLSN    uint64
}

// Fence takes the log over from its earlier writers. From then on append, trim,
// delete and settings that drop records need the new token.
func (l Log) Fence(ctx context.Context) (Fence, error) { return l.fence(ctx, nil) }

// FenceIf is [Log.Fence], but fails as [ErrFenced] unless the log has this
// token now. 0 means that it was never fenced.
func (l Log) FenceIf(ctx context.Context, token uint64) (Fence, error) { return l.fence(ctx, &token) }

func (l Log) fence(ctx context.Context, expected *uint64) (Fence, error) {
	r, err := invokeOn(ctx, l, changes, pb.LogServiceClient.Fence,
		&pb.FenceRequest{Log: l.name, LogId: l.id, ExpectedToken: expected})
	return Fence{r.GetFenceToken(), r.GetNextLsn()}, err.orNil()
}

// A Trim says how far one went.
type Trim struct {
	// FirstLSN is the log's oldest record now.
	FirstLSN uint64
	// HeldBy is what stopped the trim short, if anything did. See [LogInfo.HeldBy].
	HeldBy string
}

// Trim drops the records below an LSN. The token is 0 for a log that was never fenced.
func (l Log) Trim(ctx context.Context, beforeLSN, fenceToken uint64) (Trim, error) {
	r, err := invokeOn(ctx, l, changes, pb.LogServiceClient.Trim,
		&pb.TrimRequest{Log: l.name, LogId: l.id, BeforeLsn: beforeLSN, FenceToken: fenceToken})
	return Trim{r.GetFirstLsn(), r.GetHeldBy()}, err.orNil()
}

// Latest is the last thing that was appended with a key.
type Latest struct {
	// LSN is for [Batch.ExpectedKeyLSN]; 0 if the key is new.
	LSN uint64
	// Record is nil if the key is new or its record was trimmed.
	Record *Record
}

// Latest looks up a key. The log must index keys.
func (l Log) Latest(ctx context.Context, key []byte) (Latest, error) {
	r, err := invokeOn(ctx, l, reads, pb.LogServiceClient.GetLatest,
		&pb.GetLatestRequest{Log: l.name, LogId: l.id, Key: key})
	latest := Latest{LSN: r.GetLsn()}
	if r.GetRecord() != nil {
		record := recordFromProto(r.Record)
		latest.Record = &record
	}
	return latest, err.orNil()
}
