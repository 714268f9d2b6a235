package ring

import (
	"encoding/binary"
	"net"
	"sync/atomic"
	"unsafe"
)

// A Ring is one append session. Its owner serializes the calls, except where a
// method says otherwise.
type Ring struct {
	socket *net.UnixConn
	shared *mapping

	submitted uint64
	reaped    uint64
	// The arena is in use from the oldest batch's tail up to head.
	head  int
	tails [slots]int
}

func slotOf(number uint64) uint64 { return (number - 1) % slots }

// InFlight counts the batches that were submitted and not yet popped.
func (r *Ring) InFlight() int { return int(r.submitted - r.reaped) }

// Submit copies the batch into the ring, or reports that there is no room.
func (r *Ring) Submit(b *Batch) bool {
	number := r.submitted + 1
	size, flags := numberingBytes+len(b.Log)+len(b.Producer)+len(b.Records), uint16(flagNumbered)
	if b.Commit {
		// Its results are written over it, and each append takes 7 bytes or more.
		size = max(size, min(5*size, maxParts*int(unsafe.Sizeof(Stored{}))))
		flags |= flagCommit
	}
	data := r.reserve(number, size)
	if data == nil {
		return false
	}
	*(*[16]byte)(data) = b.ClientID
	binary.LittleEndian.PutUint64(data[16:], b.Number)
	binary.LittleEndian.PutUint64(data[24:], b.AnsweredBelow)
	binary.LittleEndian.PutUint64(data[32:], b.AfterBatch)
	n := numberingBytes + copy(data[numberingBytes:], b.Log)
	n += copy(data[n:], b.Producer)
	copy(data[n:], b.Records)

	if b.Resent {
		flags |= flagResent
	}
	if b.ExpectsKeyLSN {
		flags |= flagExpectsKeyLSN
	}
	// The daemon polls this line, so it is written last and in one go.
	slot := &r.shared.submissions[slotOf(number)]
	slot.dataOffset = uint32(uintptr(unsafe.Pointer(&data[0])) - uintptr(unsafe.Pointer(r.shared)))
	slot.recordsSize = uint32(len(b.Records))
	slot.logSize = uint8(len(b.Log))
	slot.producerSize = uint8(len(b.Producer))
	slot.flags = flags
	slot.logID = b.LogID
	slot.sequence = b.Sequence
	slot.fenceToken = b.FenceToken
	slot.expectedNextLSN = b.ExpectedNextLSN
	slot.expectedKeyLSN = b.ExpectedKeyLSN
	slot.number.Store(number)
	r.submitted = number

	if sleeping := &r.shared.daemonSleeping; sleeping.Load() != 0 && sleeping.Swap(0) != 0 {
		wake(r.socket)
	}
	// The daemon read these lines a lap ago, and still has copies. Go has no prefetch.
	if r.InFlight() < slots {
		next := &r.shared.submissions[slotOf(number+1)].inline
		next[0], next[lineBytes], next[2*lineBytes] = 0, 0, 0
	}
	return true
}

// reserve returns at least size bytes for a batch's data, or nil.
func (r *Ring) reserve(number uint64, size int) []byte {
	oldest := r.reaped + 1
	if number-oldest == slots {
		return nil
	}
	if number == oldest {
		r.head = 0
	}
	r.tails[slotOf(number)] = r.head
	if inline := &r.shared.submissions[slotOf(number)].inline; size <= len(inline) {
		return inline[:]
	}
	// Whole lines, so that writing one batch does not disturb reading another.
	size = (size + lineBytes - 1) / lineBytes * lineBytes
	offset, ok := place(r.tails[slotOf(oldest)], r.head, size)
	if !ok {
		return nil
	}
	r.tails[slotOf(number)] = offset
	r.head = offset + size
	return r.shared.arena[offset:r.head]
}

// place finds size bytes in an arena that is in use from tail to head, wrapping
// round if head < tail.
func place(tail, head, size int) (offset int, ok bool) {
	// Going back to the start early keeps small traffic on a few pages.
	const ample = 64 << 10
	switch {
	case head < tail:
		return head, head+size < tail
	case tail >= ample+2*(head-tail+size):
		return 0, true
	case head+size <= arenaBytes:
		return head, true
	default:
		return 0, size < tail
	}
}

// Peek returns the next answer, which is valid until Pop, or nil.
func (r *Ring) Peek() *Completion {
	if c := &r.shared.completions[slotOf(r.reaped+1)]; c.number.Load() == r.reaped+1 {
		return c
	}
	return nil
}

// Parts returns, until Pop, a result for each append if Peek's answer is to a
// commit that was stored.
func (r *Ring) Parts() []Stored {
	slot := slotOf(r.reaped + 1)
	count := min(r.shared.completions[slot].Actual, maxParts)
	if count == 0 || r.shared.submissions[slot].flags&flagCommit == 0 {
		return nil
	}
	return unsafe.Slice((*Stored)(unsafe.Add(unsafe.Pointer(r.shared), r.shared.submissions[slot].dataOffset)), count)
}

// Pop discards the answer that Peek returned.
func (r *Ring) Pop() { r.reaped++ }

// A Watch looks out for one answer. It needs no serializing, but must not be
// used after Unmap.
type Watch struct {
	word   *atomic.Uint64
	number uint64
}

// WatchNext returns a Watch for the answer that Peek would return next.
func (r *Ring) WatchNext() Watch {
	return Watch{&r.shared.completions[slotOf(r.reaped+1)].number, r.reaped + 1}
}

// Poll looks up to so many times, and reports whether the answer has come.
func (w Watch) Poll(times int) bool {
	for range times {
		if w.word.Load() >= w.number {
			return true
		}
	}
	return false
}

// RequestWake makes the next answer end a Sleep. The caller must Peek once more
// afterwards, for an answer that came just before.
func (r *Ring) RequestWake() { r.shared.clientSleeping.Store(1) }

// Sleep waits for a wake-up, which may be spurious. It fails once the daemon is
// gone or Disconnect was called. It needs no serializing.
func (r *Ring) Sleep(scratch []byte) error {
	_, err := r.socket.Read(scratch)
	return err
}

// Disconnect ends the session. Answers that were published can still be read.
func (r *Ring) Disconnect() { r.socket.Close() }

// Unmap frees the ring. Only Sleep may be running, and nothing may follow.
func (r *Ring) Unmap() {
	unmap(r.shared)
	r.shared = nil
}
