package firmlog

import (
	"context"
	"iter"
	"math"
	"strings"
	"time"

	pb "firmlog.dev/firmlog/firmlogpb"
)

// QueueSettings are a queue's. In [Log.CreateQueue], one that is zero gets its
// default, and a negative duration means none. Durations are rounded up to whole
// milliseconds.
type QueueSettings struct {
	// OrderByKey hands out a record only once all earlier ones with its key are
	// finished. It is fixed when the queue is created.
	OrderByKey bool
	// Lease is how long a worker that has died keeps its records. The default is 30 s.
	Lease time.Duration
	// MaxLease is how long after its delivery a lease can be extended. The default is 12 hours.
	MaxLease time.Duration
	// Backoff is the wait after a first failed attempt, which doubles up to
	// MaxBackoff. The defaults are 1 s and 5 minutes.
	Backoff    time.Duration
	MaxBackoff time.Duration
	// DeadLetterLog takes the records that are rejected or out of attempts. It must
	// exist. Without one, records are retried for ever, or kept as rejected.
	DeadLetterLog string
	// MaxAttempts needs a DeadLetterLog, where the default is 10.
	MaxAttempts uint32
	// MaxPending is how many records may be handed out and unfinished. The default is 100,000.
	MaxPending uint32
}

// QueueOptions that are left zero make a queue of the whole log, with default settings.
type QueueOptions struct {
	QueueSettings
	// FromLSN is the queue's first record; 0 means the oldest.
	FromLSN uint64
	// OnlyNew, in place of FromLSN, starts at the log's end.
	OnlyNew bool
}

// A QueueUpdate changes the [QueueSettings] that are set in it. An empty
// DeadLetterLog clears MaxAttempts too.
type QueueUpdate struct {
	// OrderByKey cannot change, so another value than the queue's is refused.
	OrderByKey    *bool
	Lease         *time.Duration
	MaxLease      *time.Duration
	Backoff       *time.Duration
	MaxBackoff    *time.Duration
	DeadLetterLog *string
	MaxAttempts   *uint32
	MaxPending    *uint32
}

// QueueInfo is a queue at one moment. A record is finished once it is done or dead.
type QueueInfo struct {
	Log   string
	LogID uint64
	Name  string
	// ID is never reused in a store.
	ID       uint64
	Settings QueueSettings
	// FloorLSN is the oldest unfinished record, or the log's next. Retention and trims stop at it.
	FloorLSN uint64
	// Backlog is how many records are unfinished, and OldestAge the time since the first was appended.
	Backlog   uint64
	OldestAge time.Duration
	// Leased, Retrying and Rejected count the records in each [PendingState].
	Leased   uint64
	Retrying uint64
	Rejected uint64
	// Workers is how many are connected.
	Workers uint64
	// Done, Retries, Dead and Lost count from the queue's creation. Lost records
	// are those that a repair could not save.
	Done    uint64
	Retries uint64
	Dead    uint64
	Lost    uint64
	// Problem is empty, or tells people why the queue cannot go on with some or all of its records.
	Problem string
}

func queueFromProto(q *pb.Queue) QueueInfo {
	if q == nil {
		return QueueInfo{}
	}
	s := q.Settings
	return QueueInfo{
		Log: q.Log, LogID: q.LogId, Name: q.Name, ID: q.Id,
		FloorLSN: q.FloorLsn, Backlog: q.Backlog, OldestAge: time.Duration(q.OldestAgeNanos),
		Leased: q.Leased, Retrying: q.Retrying, Rejected: q.Rejected, Workers: q.Workers,
		Done: q.Done, Retries: q.Retries, Dead: q.Dead, Lost: q.Lost, Problem: q.Problem,
		Settings: QueueSettings{
			OrderByKey:    s.GetOrderByKey(),
			Lease:         durationOfMillis(s.GetLeaseMillis()),
			MaxLease:      durationOfMillis(s.GetMaxLeaseMillis()),
			Backoff:       durationOfMillis(s.GetBackoffMillis()),
			MaxBackoff:    durationOfMillis(s.GetMaxBackoffMillis()),
			DeadLetterLog: s.GetDeadLetterLog(),
			MaxAttempts:   s.GetMaxAttempts(),
			MaxPending:    s.GetMaxPending(),
		},
	}
}

func durationOfMillis(count uint64) time.Duration {
	return time.Duration(min(count, uint64(math.MaxInt64/time.Millisecond))) * time.Millisecond
}

// roundedUpMillis gives 0 for a negative duration.
func roundedUpMillis(d time.Duration) uint64 {
	return (uint64(max(d, 0)) + uint64(time.Millisecond) - 1) / uint64(time.Millisecond)
}

func (u QueueUpdate) toProto() (*pb.QueueSettings, *Error) {
	millis := func(d *time.Duration) *uint64 {
		if d == nil {
			return nil
		}
		count := roundedUpMillis(*d)
		return &count
	}
	s := &pb.QueueSettings{
		LeaseMillis: millis(u.Lease), MaxLeaseMillis: millis(u.MaxLease),
		BackoffMillis: millis(u.Backoff), MaxBackoffMillis: millis(u.MaxBackoff),
		OrderByKey: u.OrderByKey, DeadLetterLog: u.DeadLetterLog, MaxAttempts: u.MaxAttempts, MaxPending: u.MaxPending,
	}
	return s, checkSendable("log", s.GetDeadLetterLog())
}

func unlessZero[T comparable](value T) *T {
	if value == *new(T) {
		return nil
	}
	return &value
}

// CreateQueue makes a queue, whose records [Log.Work] shares among workers, or
// fails as [ErrQueueExists]. A log may have several, and its readers are unaffected.
func (l Log) CreateQueue(ctx context.Context, name string, o QueueOptions) (QueueInfo, error) {
	settings, err := QueueUpdate{
		&o.OrderByKey, unlessZero(o.Lease), unlessZero(o.MaxLease), unlessZero(o.Backoff), unlessZero(o.MaxBackoff),
		unlessZero(o.DeadLetterLog), unlessZero(o.MaxAttempts), unlessZero(o.MaxPending),
	}.toProto()
	if err != nil {
		return QueueInfo{}, err
	}
	r, err := invokeOn(ctx, l, changes, pb.LogServiceClient.CreateQueue, &pb.CreateQueueRequest{
		Log: l.name, LogId: l.id, Queue: name, Settings: settings, FromLsn: o.FromLSN, OnlyNew: o.OnlyNew,
	})
	return queueFromProto(r.GetQueue()), err.orNil()
}

// UpdateQueue changes a queue's settings.
func (l Log) UpdateQueue(ctx context.Context, name string, u QueueUpdate) (QueueInfo, error) {
	settings, err := u.toProto()
	if err != nil {
		return QueueInfo{}, err
	}
	r, err := invokeOn(ctx, l, changes, pb.LogServiceClient.UpdateQueue,
		&pb.UpdateQueueRequest{Log: l.name, LogId: l.id, Queue: name, Settings: settings})
	return queueFromProto(r.GetQueue()), err.orNil()
}

// DeleteQueue deletes a queue, whatever it has left unfinished, and ends its
// workers' loops. The log keeps its records.
func (l Log) DeleteQueue(ctx context.Context, name string) error {
	_, err := invokeOn(ctx, l, changes, pb.LogServiceClient.DeleteQueue,
		&pb.DeleteQueueRequest{Log: l.name, LogId: l.id, Queue: name})
	return err.orNil()
}

// DescribeQueue returns a queue's settings and progress.
func (l Log) DescribeQueue(ctx context.Context, name string) (QueueInfo, error) {
	r, err := invokeOn(ctx, l, reads, pb.LogServiceClient.DescribeQueue,
		&pb.DescribeQueueRequest{Log: l.name, LogId: l.id, Queue: name})
	return queueFromProto(r.GetQueue()), err.orNil()
}

// Queues returns all of the log's queues, in name order.
func (l Log) Queues(ctx context.Context) ([]QueueInfo, error) {
	return queuesFromProto(invokeOn(ctx, l, reads, pb.LogServiceClient.ListQueues,
		&pb.ListQueuesRequest{Log: l.name, LogId: l.id}))
}

// Queues returns those of every log that the caller may read, in order of log and name.
func (c *Client) Queues(ctx context.Context) ([]QueueInfo, error) {
	return queuesFromProto(invoke(ctx, c.connector, reads, pb.LogServiceClient.ListQueues, &pb.ListQueuesRequest{}))
}

func queuesFromProto(r *pb.ListQueuesResponse, err *Error) (queues []QueueInfo, _ error) {
	for _, q := range r.GetQueues() {
		queues = append(queues, queueFromProto(q))
	}
	return queues, err.orNil()
}

// A PendingState is what a [PendingRecord] waits for. A newer daemon may give others than these.
type PendingState int32

const (
	// Leased means that a worker holds it.
	Leased = PendingState(pb.PendingState_PENDING_STATE_LEASED)
	// Retrying means that it waits for its back-off to pass, and then for a worker.
	Retrying = PendingState(pb.PendingState_PENDING_STATE_RETRYING)
	// Rejected means that it waits for a dead-letter log to take it, or for [Log.Redrive].
	Rejected = PendingState(pb.PendingState_PENDING_STATE_REJECTED)
)

// String returns a name such as "leased".
func (s PendingState) String() string {
	return strings.ToLower(strings.TrimPrefix(pb.PendingState(s).String(), "PENDING_STATE_"))
}

// A PendingRecord was handed out by a queue, and is not finished.
type PendingRecord struct {
	LSN   uint64
	State PendingState
	// Attempts includes the one under way.
	Attempts int
	// Worker is the name of the one that holds it, if that is known.
	Worker string
	// DueIn is the time until its lease runs out, or its back-off has passed.
	DueIn time.Duration
	// Error is what its last failed attempt reported. It need not be UTF-8.
	Error string
	// Key is the one that it holds up, in a queue with OrderByKey.
	Key []byte
}

// PendingRecords yields a queue's, in order, from an LSN on. It fetches them a
// page at a time. An error is the last thing that it yields.
func (l Log) PendingRecords(ctx context.Context, queue string, fromLSN uint64) iter.Seq2[PendingRecord, error] {
	return func(yield func(PendingRecord, error) bool) {
		for next, more := fromLSN, true; more; more = next != 0 {
			page, err := invokeOn(ctx, l, reads, pb.LogServiceClient.ListPending,
				&pb.ListPendingRequest{Log: l.name, LogId: l.id, Queue: queue, FromLsn: next})
			if err != nil {
				yield(PendingRecord{}, err)
				return
			}
			for _, r := range page.Records {
				record := PendingRecord{
					r.Lsn, PendingState(r.State), int(r.Attempts), r.Worker, time.Duration(r.DueInNanos), string(r.Error), r.Key,
				}
				if !yield(record, nil) {
					return
				}
			}
			next = page.NextLsn
		}
	}
}

// A Redrive says how far one went.
type Redrive struct {
	// Redriven is how many records.
	Redriven uint64
	// QueueIsFull means that there are more, but the queue has reached MaxPending.
	QueueIsFull bool
}

// Redrive gives a queue's rejected records and dead letters a fresh start: at most
// limit of them, unless that is 0. None is redriven twice, so a call that fails may be repeated.
func (l Log) Redrive(ctx context.Context, queue string, limit uint64) (Redrive, error) {
	r, err := invokeOn(ctx, l, changes, pb.LogServiceClient.Redrive,
		&pb.RedriveRequest{Log: l.name, LogId: l.id, Queue: queue, Limit: limit})
	return Redrive{r.GetRedriven(), r.GetQueueIsFull()}, err.orNil()
}
