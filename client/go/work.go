package firmlog

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	pb "firmlog.dev/firmlog/firmlogpb"
)

const (
	maxCapacity   = 1000
	maxRetryDelay = 24 * time.Hour
	// The daemon keeps no more of a failure's text.
	maxErrorBytes = 256
)

// WorkOptions may be left zero.
type WorkOptions struct {
	// Concurrency is how many handlers run at once. The default is 1.
	Concurrency int
	// Prefetch is how many more records the worker holds, ready to start. It suits
	// quick handlers. With Concurrency, it is at most 1,000.
	Prefetch int
	// UntilEmpty stops once the queue has nothing unfinished.
	UntilEmpty bool
	// Name is the worker's in [PendingRecord]. The default is the host's name and the process's id.
	Name string
}

// A Delivery is a record that a worker holds under a lease. The handler may keep
// its bytes, which share memory with the records that came with it.
type Delivery struct {
	Record
	// Attempt counts from 1.
	Attempt int
}

// Work shares a queue's records with its other workers. It gives each one that it
// gets to the handler, and extends the lease for as long as that runs.
//
// If the handler returns no error, the record is done, and the outputs are
// appended with that: once, through any crash. Other effects of the handler may be
// repeated. The handler may reuse what it returned. An error, or outputs that do
// not fit a [Commit], bring the record back after the queue's back-off; see also
// [RetryAfter], [Release] and [Reject]. A panic is not recovered, and the leases
// then run out.
//
// The handler's context is for use until it returns. It has the values of ctx, but
// ends only if the result can no longer count, and [context.Cause] says why: the
// lease is lost ([ErrLeaseLost]), the client is closed, or the loop has failed.
//
// Work rides out restarts and fail-overs. When ctx ends, it releases the records
// that it has not started, lets the running handlers finish, settles them, and
// returns the context's error. If the daemon leaves those settlements unanswered
// for [Options.Timeout], the error is [ErrOutcomeUnknown]. If an output's log refuses
// it, Work stops likewise and returns that error. No handler runs once it has returned.
func (l Log) Work(ctx context.Context, queue string, options WorkOptions, handle func(context.Context, Delivery) ([]Output, error)) error {
	concurrency := cmp.Or(options.Concurrency, 1)
	if concurrency < 0 || options.Prefetch < 0 || options.Prefetch > maxCapacity-concurrency {
		return refusal(ErrInvalidArgument, "Concurrency and Prefetch must not be negative, or more than %d together", maxCapacity)
	}
	if err := cmp.Or(checkName("log", l.name), checkName("queue", queue)); err != nil {
		return err
	}
	if ctx.Err() != nil {
		return gaveUp(ctx, nil)
	}
	if options.Name == "" {
		host, _ := os.Hostname()
		options.Name = fmt.Sprint(host, ":", os.Getpid())
	}
	identity := &pb.Worker{
		Log: l.name, LogId: l.id, Queue: queue, Id: make([]byte, 16), UntilEmpty: options.UntilEmpty,
		Name: fmt.Sprintf("%.*s", maxNameBytes, strings.ToValidUTF8(options.Name, "?")),
	}
	rand.Read(identity.Id)
	w := &worker{
		connector: l.client.connector, caller: ctx, handle: handle,
		identity: identity, handlers: concurrency, capacity: uint64(concurrency + options.Prefetch),
	}
	return w.run().orNil()
}

// RetryAfter returns an error for a handler of [Log.Work]. The attempt has failed,
// and the record comes again after this delay, or a day if that is less.
func RetryAfter(delay time.Duration, cause error) error {
	millis := roundedUpMillis(min(delay, maxRetryDelay))
	return &verdictError{pb.Verdict_VERDICT_RETRY, &millis, cmp.Or(cause, errors.New("to be retried"))}
}

// Release returns an error for a handler of [Log.Work]. The record was not tried,
// so it comes again at once, and no attempt is used.
func Release() error {
	return &verdictError{pb.Verdict_VERDICT_RELEASE, nil, errors.New("released")}
}

// Reject returns an error for a handler of [Log.Work]. The record can never
// succeed, so it goes to the dead-letter log or, without one, waits for [Log.Redrive].
func Reject(cause error) error {
	return &verdictError{pb.Verdict_VERDICT_REJECT, nil, cmp.Or(cause, errors.New("rejected"))}
}

type verdictError struct {
	verdict     pb.Verdict
	delayMillis *uint64
	error
}

func (e *verdictError) Unwrap() error { return e.error }

// A settlement is what has become of a lease. The zero value is done, with no outputs.
type settlement struct {
	verdict     pb.Verdict
	reason      string
	delayMillis *uint64
	commit      []byte // Serialized.
}

var released = settlement{verdict: pb.Verdict_VERDICT_RELEASE}

// settlementOf takes what a handler returned.
func settlementOf(given []Output, err error) settlement {
	if err != nil {
		return failedAttempt(err)
	}
	if len(given) == 0 {
		return settlement{}
	}
	gathered := outputs{borrows: true}
	if err := gathered.add(given); err != nil {
		return failedAttempt(err)
	}
	const framingBytes = 64 // Enough for one output, as a rule.
	commit := Commit{Appends: gathered.appends}
	encoded, failure := commit.encode(make([]byte, 0, gathered.bytes+framingBytes))
	if failure != nil {
		return failedAttempt(failure)
	}
	return settlement{commit: encoded}
}

func failedAttempt(err error) settlement {
	chosen := &verdictError{verdict: pb.Verdict_VERDICT_RETRY}
	if errors.As(err, &chosen); chosen.verdict == pb.Verdict_VERDICT_RELEASE {
		return released
	}
	text := err.Error()
	return settlement{verdict: chosen.verdict, reason: text[:min(len(text), maxErrorBytes)], delayMillis: chosen.delayMillis}
}
