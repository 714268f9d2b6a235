package firmlog

import (
	"context"
	"fmt"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	pb "firmlog.dev/firmlog/firmlogpb"
)

// An Error says why a call failed and whether it may have taken effect. Every
// error that this package makes is an *Error.
//
// [errors.Is] matches it with its [Reason] and with its [Outcome]. One for a
// deadline or a cancellation also matches the error of package context. A call
// that a group holds up until its deadline has the group's reason instead.
type Error struct {
	Reason  Reason
	Outcome Outcome
	// Message is for people; its wording may change.
	Message string
	// Actual and ActualEnd hold what the Reason says they do.
	Actual    uint64
	ActualEnd uint64
	// Leader is, with [ErrNotLeader], the address of the group's leader if that is known.
	Leader string

	// The status came from gRPC itself, and is what a broken connection gives.
	broken bool
}

func (e *Error) Error() string {
	return fmt.Sprintf("firmlog: %s (%s, %s)", e.Message, e.Reason.String(), e.Outcome.String())
}

// Is is for [errors.Is].
func (e *Error) Is(target error) bool {
	return target == e.Reason || target == e.Outcome ||
		target == context.DeadlineExceeded && e.Reason == ErrDeadlineExceeded ||
		target == context.Canceled && e.Reason == ErrCancelled
}

// A Reason is why a call failed. A newer daemon may give others than these.
type Reason int32

const (
	// ErrUnspecified is a failure that has no more exact reason.
	ErrUnspecified = Reason(pb.Reason_REASON_UNSPECIFIED)
	// ErrInvalidArgument is a bad name, an empty batch or another malformed request.
	ErrInvalidArgument = Reason(pb.Reason_REASON_INVALID_ARGUMENT)
	// ErrTooLarge is a record, key, header or batch over its limit.
	ErrTooLarge = Reason(pb.Reason_REASON_TOO_LARGE)
	// ErrLogNotFound means that no log has the name.
	ErrLogNotFound = Reason(pb.Reason_REASON_LOG_NOT_FOUND)
	// ErrLogExists means that the name is taken. Actual is the log's id.
	ErrLogExists = Reason(pb.Reason_REASON_LOG_EXISTS)
	// ErrLogReplaced means that the log was deleted and created again. Actual is its new id.
	ErrLogReplaced = Reason(pb.Reason_REASON_LOG_REPLACED)
	// ErrConflict is a wrong expected LSN or cursor position. Actual is the real one.
	ErrConflict = Reason(pb.Reason_REASON_CONFLICT)
	// ErrFenced is a wrong fence token. Actual is the current one.
	ErrFenced = Reason(pb.Reason_REASON_FENCED)
	// ErrSequenceGap is a sequence ahead of the producer's next, which is Actual.
	ErrSequenceGap = Reason(pb.Reason_REASON_SEQUENCE_GAP)
	// ErrSequenceExpired is a sequence older than the producer's last 64 batches.
	// Actual is its next. Or the daemon has forgotten a batch that was sent again,
	// and Actual is 0.
	ErrSequenceExpired = Reason(pb.Reason_REASON_SEQUENCE_EXPIRED)
	// ErrSequenceReused is a sequence that was used for other content. Actual is
	// the producer's next.
	ErrSequenceReused = Reason(pb.Reason_REASON_SEQUENCE_REUSED)
	// ErrAborted means that an earlier append of the writer failed, or that a
	// batch was sent again after a later one was stored.
	ErrAborted = Reason(pb.Reason_REASON_ABORTED)
	// ErrTrimmed is a position that was trimmed. Actual is the oldest LSN.
	ErrTrimmed = Reason(pb.Reason_REASON_TRIMMED)
	// ErrOutOfRange is a position past the log's end. Actual is its next LSN.
	ErrOutOfRange = Reason(pb.Reason_REASON_OUT_OF_RANGE)
	// ErrCursorNotFound means that the log has no cursor of the name.
	ErrCursorNotFound = Reason(pb.Reason_REASON_CURSOR_NOT_FOUND)
	// ErrProtected means that the log is protected.
	ErrProtected = Reason(pb.Reason_REASON_PROTECTED)
	// ErrQuotaExceeded means that the log is at MaxBytes. Actual is its stored bytes.
	ErrQuotaExceeded = Reason(pb.Reason_REASON_QUOTA_EXCEEDED)
	// ErrDiskFull means that the daemon's disk is full.
	ErrDiskFull = Reason(pb.Reason_REASON_DISK_FULL)
	// ErrLimitReached is too many logs, keys, producers, cursors, queues or clients.
	// Actual is the limit.
	ErrLimitReached = Reason(pb.Reason_REASON_LIMIT_REACHED)
	// ErrCorrupt means that the records [Actual, ActualEnd) are damaged.
	ErrCorrupt = Reason(pb.Reason_REASON_CORRUPT)
	// ErrUnavailable means that the daemon is stopping, has failed or cannot be reached.
	ErrUnavailable = Reason(pb.Reason_REASON_UNAVAILABLE)
	// ErrPermissionDenied means that the caller may not do this.
	ErrPermissionDenied = Reason(pb.Reason_REASON_PERMISSION_DENIED)
	// ErrDeadlineExceeded means that the caller's time ran out.
	ErrDeadlineExceeded = Reason(pb.Reason_REASON_DEADLINE_EXCEEDED)
	// ErrCancelled means that the caller gave up, or closed the client.
	ErrCancelled = Reason(pb.Reason_REASON_CANCELLED)
	// ErrNotLeader means that the daemon does not lead its group, and the client
	// reached none that does. See [Error.Leader].
	ErrNotLeader = Reason(pb.Reason_REASON_NOT_LEADER)
	// ErrTooFewReplicas means that too few of the group's members are in sync.
	ErrTooFewReplicas = Reason(pb.Reason_REASON_TOO_FEW_REPLICAS)
	// ErrQueueNotFound means that the log has no queue of the name, or that it was
	// deleted and created again.
	ErrQueueNotFound = Reason(pb.Reason_REASON_QUEUE_NOT_FOUND)
	// ErrQueueExists means that the name is taken. Actual is the queue's id.
	ErrQueueExists = Reason(pb.Reason_REASON_QUEUE_EXISTS)
	// ErrLeaseLost means that a worker no longer holds a record. It is the
	// [context.Cause] of the handler's context.
	ErrLeaseLost = Reason(pb.Reason_REASON_LEASE_LOST)
)

// String returns a name such as "log_not_found".
func (r Reason) String() string {
	return strings.ToLower(strings.TrimPrefix(pb.Reason(r).String(), "REASON_"))
}

func (r Reason) Error() string { return r.String() }

// An Outcome is whether a failed call changed anything.
type Outcome int32

const (
	// ErrNotWritten means that the call certainly changed nothing.
	ErrNotWritten = Outcome(pb.Outcome_OUTCOME_NOT_WRITTEN)
	// ErrOutcomeUnknown means that the call may have taken effect, or may yet.
	ErrOutcomeUnknown = Outcome(pb.Outcome_OUTCOME_UNKNOWN)
)

// String returns "not written" or "outcome unknown".
func (o Outcome) String() string {
	if o == ErrNotWritten {
		return "not written"
	}
	return "outcome unknown"
}

func (o Outcome) Error() string { return o.String() }

func refusal(reason Reason, format string, args ...any) *Error {
	return &Error{Reason: reason, Outcome: ErrNotWritten, Message: fmt.Sprintf(format, args...)}
}

func clientClosed() *Error { return refusal(ErrCancelled, "the client was closed") }

// timedOut takes what has held the call up, or nil.
func timedOut(cause *Error) *Error {
	if cause == nil {
		return refusal(ErrDeadlineExceeded, "no answer by the deadline")
	}
	if cause.groupRefusal() {
		return cause.withOutcome(ErrNotWritten)
	}
	return refusal(ErrDeadlineExceeded, "no answer by the deadline: %s", cause.Message)
}

// gaveUp is the error for a context that is done.
func gaveUp(ctx context.Context, cause *Error) *Error {
	if ctx.Err() == context.Canceled {
		return refusal(ErrCancelled, "%v", context.Cause(ctx))
	}
	return timedOut(cause)
}

func (e *Error) withOutcome(outcome Outcome) *Error {
	changed := *e
	changed.Outcome = outcome
	return &changed
}

// orNil keeps a nil *Error from becoming an error that is not nil.
func (e *Error) orNil() error {
	if e == nil {
		return nil
	}
	return e
}

// permanent reports whether a failure to connect would only come back.
func (e *Error) permanent() bool {
	return e.Reason == ErrPermissionDenied || e.Reason == ErrInvalidArgument
}

// connectionLost reports whether a call ended for want of a daemon. One that is
// stopping cancels calls.
func (e *Error) connectionLost() bool {
	return e.Reason == ErrUnavailable || e.Reason == ErrCancelled || e.broken
}

// groupRefusal reports whether a member of a group cannot serve just now. It
// takes nil.
func (e *Error) groupRefusal() bool {
	return e != nil && (e.Reason == ErrNotLeader || e.Reason == ErrTooFewReplicas)
}

// failsSession reports whether a refusal is of the daemon, and not of one batch.
func (e *Error) failsSession() bool { return e.Reason == ErrUnavailable || e.groupRefusal() }

// tooOld reports whether the daemon refused a batch for a field or flag that it does not know.
func (e *Error) tooOld() bool {
	return e.Reason == ErrInvalidArgument && (e.Message == "malformed submission: unknown flags" ||
		strings.HasPrefix(e.Message, "the batch has field ") && strings.Contains(e.Message, ", which this daemon does not know"))
}

// blame returns which of two failures in a row says best why a call is held up.
func blame(earlier, later *Error) *Error {
	if earlier.groupRefusal() && !later.groupRefusal() {
		return earlier // It says more than a member that cannot be reached.
	}
	// A redirect only leads back to the leader that lacks replicas.
	if earlier != nil && earlier.Reason == ErrTooFewReplicas && later.Leader != "" {
		return earlier
	}
	return later
}

func outcomeOf(wire int32) Outcome {
	if Outcome(wire) == ErrNotWritten {
		return ErrNotWritten
	}
	return ErrOutcomeUnknown
}

func errorFromProto(e *pb.Error) *Error {
	return &Error{
		Reason:    Reason(e.GetReason()),
		Outcome:   outcomeOf(int32(e.GetOutcome())),
		Message:   e.GetMessage(),
		Actual:    e.GetActual(),
		ActualEnd: e.GetActualEnd(),
		Leader:    e.GetLeader(),
	}
}

func errorFromGRPC(err error) *Error {
	s := status.Convert(err)
	for _, detail := range s.Proto().GetDetails() {
		var typed pb.Error
		if detail.MessageIs(&typed) && proto.Unmarshal(detail.GetValue(), &typed) == nil {
			return errorFromProto(&typed)
		}
	}
	e := &Error{Outcome: ErrOutcomeUnknown, Message: s.Message()}
	switch s.Code() {
	case codes.InvalidArgument:
		e.Reason = ErrInvalidArgument
	case codes.DataLoss:
		e.Reason = ErrCorrupt
	case codes.Unavailable:
		e.Reason = ErrUnavailable
	case codes.PermissionDenied, codes.Unauthenticated:
		e.Reason = ErrPermissionDenied
	case codes.DeadlineExceeded:
		e.Reason = ErrDeadlineExceeded
	case codes.Canceled:
		e.Reason = ErrCancelled
	case codes.Unknown, codes.Internal:
		e.broken = true
	}
	return e
}
