package firmlog

import (
	"context"

	pb "firmlog.dev/firmlog/firmlogpb"
)

// A Cursor is a reader's durable, named position in a log.
type Cursor struct {
	Name string
	// NextLSN is the first record that the reader has not handled.
	NextLSN uint64
	// Holds means that retention and trims stop at it.
	Holds bool
	// Lag is the log's next LSN less the cursor's.
	Lag uint64
}

// A CursorUpdate creates or moves a [Cursor].
type CursorUpdate struct {
	// NextLSN is the new position; 0 means the oldest record.
	NextLSN uint64
	// ExpectedNextLSN, if set, is where it must be now; 0 means that it must not exist.
	ExpectedNextLSN *uint64
	// Holds, if nil, stays as it is. A new cursor does not hold.
	Holds *bool
	// FenceToken, if not 0, is the one that the log must have.
	FenceToken uint64
}

func cursorFromProto(c *pb.Cursor) Cursor {
	return Cursor{c.GetName(), c.GetNextLsn(), c.GetHolds(), c.GetLag()}
}

// SetCursor creates or moves a cursor.
func (l Log) SetCursor(ctx context.Context, name string, u CursorUpdate) (Cursor, error) {
	r, err := invokeOn(ctx, l, changes, pb.LogServiceClient.SetCursor, &pb.SetCursorRequest{
		Log: l.name, LogId: l.id, Cursor: name,
		NextLsn: u.NextLSN, ExpectedNextLsn: u.ExpectedNextLSN, Holds: u.Holds, FenceToken: u.FenceToken,
	})
	return cursorFromProto(r.GetCursor()), err.orNil()
}

// Cursor returns one cursor.
func (l Log) Cursor(ctx context.Context, name string) (Cursor, error) {
	r, err := invokeOn(ctx, l, reads, pb.LogServiceClient.GetCursor,
		&pb.GetCursorRequest{Log: l.name, LogId: l.id, Cursor: name})
	return cursorFromProto(r.GetCursor()), err.orNil()
}

// DeleteCursor deletes a cursor.
func (l Log) DeleteCursor(ctx context.Context, name string) error {
	_, err := invokeOn(ctx, l, changes, pb.LogServiceClient.DeleteCursor,
		&pb.DeleteCursorRequest{Log: l.name, LogId: l.id, Cursor: name})
	return err.orNil()
}

// Cursors returns all of the log's cursors, in name order.
func (l Log) Cursors(ctx context.Context) ([]Cursor, error) {
	r, err := invokeOn(ctx, l, reads, pb.LogServiceClient.ListCursors,
		&pb.ListCursorsRequest{Log: l.name, LogId: l.id})
	var cursors []Cursor
	for _, c := range r.GetCursors() {
		cursors = append(cursors, cursorFromProto(c))
	}
	return cursors, err.orNil()
}
