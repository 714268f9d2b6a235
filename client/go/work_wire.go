package firmlog

import (
	"encoding/binary"
	"io"
	"slices"
	"time"

	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	pb "firmlog.dev/firmlog/firmlogpb"
)

// Field numbers of a WorkRequest. A test holds them to the generated code.
const (
	workWorker      = 1
	workCapacity    = 2
	workHeld        = 3
	workSettlements = 4

	// A Settlement starts as a Lease does.
	leaseLSN          = 1
	leaseToken        = 2
	settlementVerdict = 3
	settlementError   = 4
	settlementDelay   = 5
	settlementCommit  = 6
)

// The tags of a WorkResponse, likewise.
const (
	workSettledTag     = 1<<3 | uint64(protowire.BytesType)
	workOneSettledTag  = 1<<3 | uint64(protowire.Fixed64Type)
	workRefusedTag     = 2<<3 | uint64(protowire.BytesType)
	workDeliveriesTag  = 3<<3 | uint64(protowire.BytesType)
	workLeaseMillisTag = 4<<3 | uint64(protowire.VarintType)
	workLogIDTag       = 5<<3 | uint64(protowire.VarintType)
	workQueueIDTag     = 6<<3 | uint64(protowire.VarintType)

	deliveryRecordTag  = 1<<3 | uint64(protowire.BytesType)
	deliveryTokenTag   = 2<<3 | uint64(protowire.Fixed64Type)
	deliveryAttemptTag = 3<<3 | uint64(protowire.VarintType)

	recordBodyTag       = recordBody<<3 | uint64(protowire.BytesType)
	recordKeyTag        = recordKey<<3 | uint64(protowire.BytesType)
	recordHeadersTag    = recordHeaders<<3 | uint64(protowire.BytesType)
	recordLSNTag        = 4<<3 | uint64(protowire.VarintType)
	recordTimeTag       = 5<<3 | uint64(protowire.Fixed64Type)
	recordWriterTimeTag = recordWriterTime<<3 | uint64(protowire.Fixed64Type)

	headerNameTag  = headerName<<3 | uint64(protowire.BytesType)
	headerValueTag = headerValue<<3 | uint64(protowire.BytesType)
)

type workResponse struct {
	settled                     []uint64
	refused                     []*pb.LeaseRefusal
	deliveries                  []delivery
	leaseMillis, logID, queueID uint64
}

type delivery struct {
	Delivery
	token uint64
}

// A workCodec sends a *[]byte, and receives into a *workResponse, whose slices it reuses.
type workCodec struct{ sessionCodec }

func (workCodec) Unmarshal(data mem.BufferSlice, into any) error {
	r := into.(*workResponse)
	clear(r.deliveries)
	*r = workResponse{settled: r.settled[:0], deliveries: r.deliveries[:0]}
	// The records point into this one copy.
	return eachField(data.Materialize(), func(tag, number uint64, content []byte) error {
		switch tag {
		case workSettledTag:
			for ; len(content) >= 8; content = content[8:] {
				r.settled = append(r.settled, binary.LittleEndian.Uint64(content))
			}
			if len(content) > 0 {
				return io.ErrUnexpectedEOF
			}
		case workOneSettledTag:
			r.settled = append(r.settled, number)
		case workRefusedTag:
			r.refused = append(r.refused, new(pb.LeaseRefusal))
			return proto.Unmarshal(content, r.refused[len(r.refused)-1])
		case workDeliveriesTag:
			r.deliveries = append(r.deliveries, delivery{})
			return decodeDelivery(content, &r.deliveries[len(r.deliveries)-1])
		case workLeaseMillisTag:
			r.leaseMillis = number
		case workLogIDTag:
			r.logID = number
		case workQueueIDTag:
			r.queueID = number
		}
		return nil
	})
}

func decodeDelivery(message []byte, d *delivery) error {
	return eachField(message, func(tag, number uint64, content []byte) error {
		switch tag {
		case deliveryRecordTag:
			return decodeRecord(content, &d.Record)
		case deliveryTokenTag:
			d.token = number
		case deliveryAttemptTag:
			d.Attempt = int(number)
		}
		return nil
	})
}

// decodeRecord clips each slice, so that appending to one cannot overwrite its neighbour.
func decodeRecord(message []byte, r *Record) error {
	r.Time = time.Unix(0, 0)
	return eachField(message, func(tag, number uint64, content []byte) error {
		switch tag {
		case recordBodyTag:
			r.Body = slices.Clip(content)
		case recordKeyTag:
			r.Key = slices.Clip(content)
		case recordHeadersTag:
			r.Headers = append(r.Headers, Header{})
			return decodeHeader(content, &r.Headers[len(r.Headers)-1])
		case recordLSNTag:
			r.LSN = number
		case recordTimeTag:
			r.Time = time.Unix(0, int64(number))
		case recordWriterTimeTag:
			r.WriterTime = time.Unix(0, int64(number))
		}
		return nil
	})
}

func decodeHeader(message []byte, h *Header) error {
	return eachField(message, func(tag, _ uint64, content []byte) error {
		switch tag {
		case headerNameTag:
			h.Name = string(content)
		case headerValueTag:
			h.Value = slices.Clip(content)
		}
		return nil
	})
}

// The functions from here on add to a serialized WorkRequest.

func encodeWorker(out []byte, identity *pb.Worker) []byte {
	out, start := beginMessage(out, workWorker)
	// Only text that is not UTF-8 could fail, and Work has seen to that.
	out, _ = proto.MarshalOptions{}.MarshalAppend(out, identity)
	return endMessage(out, start)
}

func encodeHeld(out []byte, l *lease) []byte {
	return endMessage(beginLease(out, workHeld, l))
}

func encodeSettlement(out []byte, l *lease) []byte {
	out, start := beginLease(out, workSettlements, l)
	s := &l.settlement
	out = appendNumber(out, settlementVerdict, uint64(s.verdict))
	out = appendBytes(out, settlementError, s.reason)
	out = appendOptional(out, settlementDelay, s.delayMillis)
	return endMessage(appendBytes(out, settlementCommit, s.commit), start)
}

func beginLease(out []byte, field byte, l *lease) ([]byte, int) {
	out, start := beginMessage(out, field)
	return appendFixed64(appendNumber(out, leaseLSN, l.LSN), leaseToken, l.token), start
}
