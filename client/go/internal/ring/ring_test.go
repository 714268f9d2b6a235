package ring

import (
	"math/rand/v2"
	"testing"
	"unsafe"
)

func TestBatchesInFlightNeverShareMemory(t *testing.T) {
	type span struct{ start, end uintptr }
	random := rand.New(rand.NewPCG(1, 2))
	r := &Ring{shared: new(mapping)}
	var inFlight []span
	for step := range 100_000 {
		// Spells of small batches run out of slots, and of large ones out of arena.
		bits := []int{8, 14, 22}[step/5000%3]
		size := 1 + random.IntN(min(1<<random.IntN(bits+1), 3_400_000))
		data := r.reserve(r.submitted+1, size)
		if data != nil {
			start := uintptr(unsafe.Pointer(&data[0]))
			placed := span{start, start + uintptr(len(data[:size]))}
			for _, other := range inFlight {
				if placed.start < other.end && other.start < placed.end {
					t.Fatalf("step %d: %v overlaps %v", step, placed, other)
				}
			}
			inFlight = append(inFlight, placed)
			r.submitted++
		} else if len(inFlight) == 0 {
			t.Fatalf("step %d: an empty ring has no room for %d bytes", step, size)
		}
		if len(inFlight) > 0 && (data == nil || random.IntN(3) == 0) {
			inFlight = inFlight[1:]
			r.Pop()
		}
	}
}
