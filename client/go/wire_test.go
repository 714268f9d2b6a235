package firmlog

import (
	"testing"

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

func counting(size int) []byte {
	data := make([]byte, size)
	for i := range data {
		data[i] = byte(i)
	}
	return data
}
