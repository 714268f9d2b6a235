package firmlog

import (
	"math"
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
		ExpectedNextLSN: 1 << 63, ExpectsKeyLSN: true,
		ClientID: [16]byte(counting(16)), Number: 7, AnsweredBelow: 5, AfterBatch: 6, Resent: true,
	}
	want := &pb.AppendSessionRequest{Batches: []*pb.AppendRequest{{
		Log: "log", LogId: 1, Producer: "p", Sequence: 2, FenceToken: 3,
		ExpectedNextLsn: 1 << 63, ExpectedKeyLsn: proto.Uint64(0),
		ClientId: counting(16), BatchNumber: 7, AnsweredBelow: 5, AfterBatch: 6, Resent: true,
	}, {ClientId: make([]byte, 16), Commit: &pb.Commit{}}}}
	var records []Record
	// Around each size at which a length takes another byte.
	for _, edge := range []int{20, 1 << 7, 1 << 14} {
		for size := edge - 20; size <= edge; size++ {
			data := counting(size)
			records = append(records, Record{Body: data}, Record{Body: data, Key: []byte("k")},
				Record{Headers: []Header{{"a", data}, {"b", nil}}})
			want.Batches[0].Records = append(want.Batches[0].Records,
				&pb.Record{Body: data},
				&pb.Record{Body: data, Key: []byte("k")},
				&pb.Record{Headers: []*pb.Header{{Name: "a", Value: data}, {Name: "b"}}})
		}
	}
	// And where a key's size takes its second form.
	for nanos, size := range map[int64]int{0: 0, -1: 65535, 1: 65536} {
		records = append(records, Record{Key: counting(size), WriterTime: time.Unix(0, nanos)})
		want.Batches[0].Records = append(want.Batches[0].Records,
			&pb.Record{Key: counting(size), WriterTimeUnixNanos: proto.Int64(nanos)})
	}
	for i := range records {
		full.Records = packRecord(full.Records, &records[i])
	}
	commit := Commit{
		[]CommitAppend{{"a", 1, Batch{records, 2, proto.Uint64(0), 3}}, {Log: "b", Batch: Batch{Records: []Record{{}}}}},
		[]CommitCursor{{"c", 4, "d", CursorUpdate{5, proto.Uint64(0), proto.Bool(false), 6}}, {}},
	}
	want.Batches = append(want.Batches, &pb.AppendRequest{ClientId: make([]byte, 16), Commit: &pb.Commit{
		Appends: []*pb.AppendRequest{
			{Log: "a", LogId: 1, Records: want.Batches[0].Records, ExpectedNextLsn: 2, ExpectedKeyLsn: proto.Uint64(0), FenceToken: 3},
			{Log: "b", Records: []*pb.Record{{}}},
		},
		Cursors: []*pb.SetCursorRequest{
			{Log: "c", LogId: 4, Cursor: "d", NextLsn: 5, ExpectedNextLsn: proto.Uint64(0), Holds: proto.Bool(false), FenceToken: 6},
			{},
		},
	}})
	encoded, failure := commit.encode(nil)
	if failure != nil {
		t.Fatal(failure)
	}
	var message []byte
	for _, b := range []ring.Batch{full, {Commit: true}, {Commit: true, Records: encoded}} {
		message = encodeBatch(message, &b)
	}
	got := new(pb.AppendSessionRequest)
	if err := proto.Unmarshal(message, got); err != nil {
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
		{Result: &pb.AppendSessionResult_Stored{Stored: &pb.AppendResponse{
			Duplicate: true, Parts: []*pb.AppendResponse{full, {FirstLsn: 2}},
		}}},
	}}
	want := []answer{
		{result: Result{1, 1 << 63, time.Unix(0, -3), 5, true}},
		{failure: errorFromProto(refused)},
		{result: Result{Time: time.Unix(0, 0)}},
		{failure: errorFromProto(nil)},
		{result: Result{Time: time.Unix(0, 0), Duplicate: true}, parts: []Result{
			{1, 1 << 63, time.Unix(0, -3), 5, true}, {2, 0, time.Unix(0, 0), 0, true},
		}},
	}
	// What a newer daemon might add: field 15 as a varint, with a size, and as 32 bits.
	for _, message := range []proto.Message{response, response.Results[0], full} {
		message.ProtoReflect().SetUnknown([]byte("\x78\x01\x7a\x01x\x7dfour"))
	}
	data, err := proto.Marshal(response)
	if err != nil {
		t.Fatal(err)
	}
	var got []answer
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

func TestAWritersTimeMustFitItsNanoseconds(t *testing.T) {
	first, last := time.Unix(0, math.MinInt64), time.Unix(0, math.MaxInt64)
	for at, fits := range map[time.Time]bool{
		first: true, time.Now(): true, last: true, first.Add(-1): false, last.Add(1): false,
	} {
		size, err := checkRecord(&Record{WriterTime: at})
		if fits && (err != nil || size != 8) || !fits && (err == nil || err.Reason != ErrInvalidArgument) {
			t.Errorf("%v gives %d and %v", at, size, err)
		}
	}
}

func counting(size int) []byte {
	data := make([]byte, size)
	for i := range data {
		data[i] = byte(i)
	}
	return data
}
