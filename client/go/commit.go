package firmlog

import (
	"cmp"
	"context"
	"unicode/utf8"
)

// MaxCommitParts limits a [Commit]'s appends and cursors, counted together.
const MaxCommitParts = 256

// No valid commit is longer, and a longer one might not fit a message.
const maxEncodedCommitBytes = 3840 << 10

// A Commit is changes to several logs, of which all happen or none. It has at
// most one append for each log and one move for each cursor. Its records count as
// one batch's for [MaxBatchBytes] and [MaxBatchRecords].
type Commit struct {
	Appends []CommitAppend
	Cursors []CommitCursor
}

// A CommitAppend is a [Commit]'s batch for one log.
type CommitAppend struct {
	Log string
	// LogID, if not 0, is the id that the log must have.
	LogID uint64
	Batch
}

// A CommitCursor is a cursor that a [Commit] creates or moves.
type CommitCursor struct {
	Log string
	// LogID, if not 0, is the id that the log must have.
	LogID  uint64
	Cursor string
	CursorUpdate
}

// Commit returns a result for each append once the whole is durable. Every
// condition is checked against the state before any part, and the error names the
// log of the first that fails. It is retried and cancelled as [Log.Append] is.
func (c *Client) Commit(ctx context.Context, commit Commit) ([]Result, error) {
	results, err := c.commit(ctx, &commit)
	return results, err.orNil()
}

func (c *Client) commit(ctx context.Context, commit *Commit) ([]Result, *Error) {
	// A small one stays on the stack.
	encoded, err := commit.encode(make([]byte, 0, 1024))
	if err != nil {
		return nil, err
	}
	a := c.pipeline.append(ctx, &c.pipeline.commits, &Log{}, &call{commit: encoded})
	return a.parts, a.failure
}

// encode leaves it to the daemon to check what can be sent.
func (c *Commit) encode(out []byte) ([]byte, *Error) {
	for i := 0; i < len(c.Appends) && len(out) <= maxEncodedCommitBytes; i++ {
		a := &c.Appends[i]
		_, err := checkRecords(a.Records)
		if err = cmp.Or(checkSendable("log", a.Log), err); err != nil {
			return nil, err
		}
		out = encodeAppend(out, a)
	}
	for i := 0; i < len(c.Cursors) && len(out) <= maxEncodedCommitBytes; i++ {
		move := &c.Cursors[i]
		if err := cmp.Or(checkSendable("log", move.Log), checkSendable("cursor", move.Cursor)); err != nil {
			return nil, err
		}
		out = encodeCursor(out, move)
	}
	if len(out) > maxEncodedCommitBytes {
		return nil, refusal(ErrTooLarge, "the encoded commit passes the limit of %d bytes", maxEncodedCommitBytes)
	}
	return out, nil
}

// checkSendable is a cheap checkName, for the names that protobuf cannot carry.
func checkSendable(kind, name string) *Error {
	if utf8.ValidString(name) {
		return nil
	}
	return checkName(kind, name)
}
