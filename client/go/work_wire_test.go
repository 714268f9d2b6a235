package firmlog

import (
	"reflect"
	"testing"
	"time"

	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/proto"

	pb "firmlog.dev/firmlog/firmlogpb"
)

func TestAWorkRequestAgreesWithTheGeneratedCode(t *testing.T) {
	leaseOf := func(lsn uint64, s settlement) *lease {
		return &lease{Delivery: Delivery{Record: Record{LSN: lsn}}, token: 1<<63 + lsn, settlement: s}
	}
	identity := &pb.Worker{Log: "l", LogId: 1, Queue: "q", QueueId: 2, Id: counting(16), Name: "n", UntilEmpty: true}
	outputs := []Output{{"a", Record{Body: counting(200)}}, {"b", Record{}}, {"a", Record{Key: []byte("k")}}}
	message := appendOptional(encodeWorker(nil, identity), workCapacity, proto.Uint64(0))
	message = encodeHeld(message, leaseOf(1, released))
	for i, s := range []settlement{
		{}, settlementOf(outputs, nil), settlementOf(outputs, RetryAfter(0, ErrFenced)), failedAttempt(Reject(nil)),
	} {
		message = encodeSettlement(message, leaseOf(uint64(2+i), s))
	}
	want := &pb.WorkRequest{
		Worker: identity, Capacity: proto.Uint32(0), Held: []*pb.Lease{{Lsn: 1, Token: 1<<63 + 1}},
		Settlements: []*pb.Settlement{
			{Lsn: 2, Token: 1<<63 + 2},
			{Lsn: 3, Token: 1<<63 + 3, Commit: &pb.Commit{Appends: []*pb.AppendRequest{
				{Log: "a", Records: []*pb.Record{{Body: counting(200)}, {Key: []byte("k")}}},
				{Log: "b", Records: []*pb.Record{{}}},
			}}},
			{Lsn: 4, Token: 1<<63 + 4, Verdict: pb.Verdict_VERDICT_RETRY, Error: []byte("fenced"), DelayMillis: proto.Uint64(0)},
			{Lsn: 5, Token: 1<<63 + 5, Verdict: pb.Verdict_VERDICT_REJECT, Error: []byte("rejected")},
		},
	}
	got := new(pb.WorkRequest)
	if err := proto.Unmarshal(message, got); err != nil || !proto.Equal(got, want) {
		t.Errorf("got %v and %v", got, err)
	}
}

func TestAWorkResponseAgreesWithTheGeneratedCode(t *testing.T) {
	record := &pb.Record{
		Body: counting(200), Key: []byte("k"), Lsn: 7, TimeUnixNanos: -3,
		Headers: []*pb.Header{{Name: "a", Value: []byte("v")}, {Name: "b"}},
	}
	refused := &pb.LeaseRefusal{Token: 3, Error: &pb.Error{Reason: pb.Reason_REASON_LEASE_LOST}}
	response := &pb.WorkResponse{
		Settled: []uint64{1, 1 << 63}, Refused: []*pb.LeaseRefusal{refused}, LeaseMillis: 4, LogId: 5, QueueId: 6,
		Deliveries: []*pb.Delivery{{Record: record, Token: 1<<63 + 1, Attempt: 2}, {Record: &pb.Record{}}},
	}
	// What a newer daemon might add: field 15 as a varint, with a size, and as 32 bits.
	for _, message := range []proto.Message{response, response.Deliveries[0], record, record.Headers[0]} {
		message.ProtoReflect().SetUnknown([]byte("\x78\x01\x7a\x01x\x7dfour"))
	}
	data, err := proto.Marshal(response)
	if err != nil {
		t.Fatal(err)
	}
	data = append(data, "\x09\x02\x00\x00\x00\x00\x00\x00\x00"...) // A token that is not packed.
	var got workResponse
	for size := range len(data) + 1 {
		ours := workCodec{}.Unmarshal(mem.BufferSlice{mem.SliceBuffer(data[:size])}, &got)
		if theirs := proto.Unmarshal(data[:size], new(pb.WorkResponse)); (ours == nil) != (theirs == nil) {
			t.Errorf("the first %d bytes give %v, and not %v", size, ours, theirs)
		}
	}
	if len(got.refused) != 1 || !proto.Equal(got.refused[0], refused) {
		t.Errorf("the refusals are %v", got.refused)
	}
	// A handler may append to what it gets.
	first := got.deliveries[0]
	for _, bytes := range [][]byte{first.Body, first.Key, first.Headers[0].Value} {
		if cap(bytes) != len(bytes) {
			t.Errorf("%q has room that is not its own", bytes)
		}
	}
	want := workResponse{[]uint64{1, 1 << 63, 2}, got.refused, []delivery{
		{Delivery{recordFromProto(record), 2}, 1<<63 + 1}, {Delivery: Delivery{Record: Record{Time: time.Unix(0, 0)}}},
	}, 4, 5, 6}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
