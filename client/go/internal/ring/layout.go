// Package ring is the client's side of the shared-memory ring that
// docs/ring.md describes. It moves batches and answers, and never retries.
package ring

import (
	"sync/atomic"
	"unsafe"
)

const (
	magic   = "FIRMRING"
	version = 1

	welcomeBytes = 256
	slots        = 512
	arenaBytes   = 4 << 20
	lineBytes    = 64

	// The client's id, and three numbers.
	numberingBytes = 40
	maxParts       = 256

	flagExpectsKeyLSN = 2
	flagNumbered      = 4
	flagResent        = 8
	flagCommit        = 16

	flagFailed    = 1
	flagDuplicate = 2
)

// The daemon is on this host and little-endian, so native integers will do.
type mapping struct {
	daemonSleeping atomic.Uint32
	_              [60]byte
	clientSleeping atomic.Uint32
	_              [4028]byte
	submissions    [slots]submission
	completions    [slots]Completion
	arena          [arenaBytes]byte
}

type submission struct {
	number          atomic.Uint64
	dataOffset      uint32
	recordsSize     uint32
	logSize         uint8
	producerSize    uint8
	flags           uint16
	_               uint32
	logID           uint64
	sequence        uint64
	fenceToken      uint64
	expectedNextLSN uint64
	expectedKeyLSN  uint64
	inline          [192]byte
}

// Stored says where a batch went, or one append of a commit.
type Stored struct {
	FirstLSN  uint64
	LastLSN   uint64
	UnixNanos int64
	LogID     uint64
}

// A Completion is the answer to one batch.
type Completion struct {
	number      atomic.Uint64
	flags       uint8
	leaderSize  uint8
	Reason      uint16
	Outcome     uint16
	messageSize uint16
	Stored
	Actual    uint64
	ActualEnd uint64
	message   [256]byte
}

const mappingBytes = 4_493_312

// This compiles only if the sizes are equal.
var _ [mappingBytes]struct{} = [unsafe.Sizeof(mapping{})]struct{}{}

// Failed reports whether the batch failed.
func (c *Completion) Failed() bool { return c.flags&flagFailed != 0 }

// Duplicate reports whether the batch had been stored before.
func (c *Completion) Duplicate() bool { return c.flags&flagDuplicate != 0 }

// Message describes a failure.
func (c *Completion) Message() string {
	return string(c.message[:min(int(c.messageSize), len(c.message))])
}

// Leader is the address that comes with a redirect, or is empty.
func (c *Completion) Leader() string {
	rest := c.message[min(int(c.messageSize), len(c.message)):]
	return string(rest[:min(int(c.leaderSize), len(rest))])
}

// A Batch is a firmlog.v1.AppendRequest with its records in packed form. Its
// names and records are within the limits.
type Batch struct {
	Log             string
	LogID           uint64
	Records         []byte
	Producer        string
	Sequence        uint64
	FenceToken      uint64
	ExpectedNextLSN uint64
	ExpectedKeyLSN  uint64
	ClientID        [16]byte
	Number          uint64
	AnsweredBelow   uint64
	AfterBatch      uint64
	ExpectsKeyLSN   bool
	Resent          bool
	// Records is a serialized firmlog.v1.Commit, and there is no log or condition.
	Commit bool
}
