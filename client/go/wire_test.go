package firmlog

import (
	"reflect"
	"testing"
	"time"

	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/proto"

	pb "firmlog.dev/firmlog/firmlogpb"
	"firmlog.dev/firmlog/internal/ring"
)

func TestTheEncoderAgreesWithTheGeneratedCode(t *testing.T) {
	full := ring.Batch{
		Log: "log", LogID: 1, Producer: "p", Sequence: 2, FenceToken: 3,
		ExpectedNextLSN: 1 << 63, ExpectsKeyLSN: true, Resume: true,
	}
	want := &pb.AppendSessionRequest{Batches: []*pb.AppendRequest{{
		Log: "log", LogId: 1, Producer: "p", Sequence: 2, FenceToken: 3,
		ExpectedNextLsn: 1 << 63, ExpectedKeyLsn: new(uint64(0)), Resume: true,
	}, {}}}
	// Around each size at which a length takes another byte.
	for _, edge := range []int{20, 1 << 7, 1 << 14} {
		for size := edge - 20; size <= edge; size++ {
			data := counting(size)
			full.Records = packRecord(full.Records, &Record{Body: data})
			full.Records = packRecord(full.Records, &Record{Body: data, Key: []byte("k")})
			full.Records = packRecord(full.Records, &Record{Headers: []Header{{"a", data}, {"b", nil}}})
			want.Batches[0].Records = append(want.Batches[0].Records,
				&pb.Record{Body: data},
				&pb.Record{Body: data, Key: []byte("k")},
				&pb.Record{Headers: []*pb.Header{{Name: "a", Value: data}, {Name: "b"}}})
		}
	}
	got := new(pb.AppendSessionRequest)
	if err := proto.Unmarshal(encodeBatch(encodeBatch(nil, &full), &ring.Batch{}), got); err != nil {
		t.Fatal(err)
	}
	if !proto.Equal(got, want) {
		t.Error("the request decodes to something else")
	}
}

func TestTheDecoderAgreesWithTheGeneratedCode(t *testing.T) {
	full := &pb.AppendResponse{FirstLsn: 1, LastLsn: 1 << 63, TimeUnixNanos: -3, Duplicate: true, LogId: 5}
	refused := &pb.Error{Reason: pb.Reason_REASON_FENCED, Message: "no"}
	response := &pb.AppendSessionResponse{Results: []*pb.AppendSessionResult{
		{Result: &pb.AppendSessionResult_Stored{Stored: full}},
		{Result: &pb.AppendSessionResult_Error{Error: refused}},
		{Result: &pb.AppendSessionResult_Stored{Stored: &pb.AppendResponse{}}},
		{},
	}}
	want := []sessionAnswer{
		{result: Result{1, 1 << 63, time.Unix(0, -3), 5, true}},
		{failure: errorFromProto(refused)},
		{result: Result{Time: time.Unix(0, 0)}},
		{failure: errorFromProto(nil)},
	}
	// What a newer daemon might add: field 15 as a varint, with a size, and as 32 bits.
	for _, message := range []proto.Message{response, response.Results[0], full} {
		message.ProtoReflect().SetUnknown([]byte("\x78\x01\x7a\x01x\x7dfour"))
	}
	data, err := proto.Marshal(response)
	if err != nil {
		t.Fatal(err)
	}
	var got []sessionAnswer
	for size := range len(data) + 1 {
		ours := sessionCodec{}.Unmarshal(mem.BufferSlice{mem.SliceBuffer(data[:size])}, &got)
		if theirs := proto.Unmarshal(data[:size], response); (ours == nil) != (theirs == nil) {
			t.Errorf("the first %d bytes give %v, and not %v", size, ours, theirs)
		}
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func counting(size int) []byte {
	data := make([]byte, size)
	for i := range data {
		data[i] = byte(i)
	}
	return data
}
