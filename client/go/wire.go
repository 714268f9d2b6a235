package firmlog

import (
	"encoding/binary"
	"time"

	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	pb "firmlog.dev/firmlog/firmlogpb"
	"firmlog.dev/firmlog/internal/ring"
)

// Field numbers in firmlog.proto. A test holds them to the generated code.
const (
	sessionBatches = 1

	batchLog             = 1
	batchRecords         = 2
	batchLogID           = 3
	batchProducer        = 4
	batchSequence        = 5
	batchFenceToken      = 6
	batchExpectedNextLSN = 7
	batchExpectedKeyLSN  = 8
	batchClientID        = 10
	batchNumber          = 11
	batchAnsweredBelow   = 12
	batchAfterBatch      = 13
	batchResent          = 14
	batchCommit          = 15

	commitAppends = 1
	commitCursors = 2

	cursorLog             = 1
	cursorLogID           = 2
	cursorName            = 3
	cursorNextLSN         = 4
	cursorExpectedNextLSN = 5
	cursorHolds           = 6
	cursorFenceToken      = 7

	recordBody       = 1
	recordKey        = 2
	recordHeaders    = 3
	recordWriterTime = 6

	headerName  = 1
	headerValue = 2
)

// The tags of an AppendSessionResponse, likewise.
const (
	sessionResultsTag = 1<<3 | uint64(protowire.BytesType)
	resultStoredTag   = 1<<3 | uint64(protowire.BytesType)
	resultErrorTag    = 2<<3 | uint64(protowire.BytesType)

	storedFirstLSNTag  = 1<<3 | uint64(protowire.VarintType)
	storedLastLSNTag   = 2<<3 | uint64(protowire.VarintType)
	storedTimeTag      = 3<<3 | uint64(protowire.VarintType)
	storedDuplicateTag = 4<<3 | uint64(protowire.VarintType)
	storedLogIDTag     = 5<<3 | uint64(protowire.VarintType)
	storedPartsTag     = 6<<3 | uint64(protowire.BytesType)
)

// A sessionCodec sends a *[]byte that encodeBatch made, and receives into a
// *[]answer. Generated code would allocate for each record and answer.
type sessionCodec struct{}

// Name is empty, for gRPC's plain content type.
func (sessionCodec) Name() string { return "" }

func (sessionCodec) Marshal(message any) (mem.BufferSlice, error) {
	return mem.BufferSlice{mem.Copy(*message.(*[]byte), mem.DefaultBufferPool())}, nil
}

func (sessionCodec) Unmarshal(data mem.BufferSlice, into any) error {
	message := data.MaterializeToBuffer(mem.DefaultBufferPool())
	defer message.Free()
	answers := into.(*[]answer)
	*answers = (*answers)[:0]
	return eachField(message.ReadOnlyData(), func(tag, _ uint64, content []byte) error {
		if tag != sessionResultsTag {
			return nil
		}
		a, err := decodeAnswer(content)
		*answers = append(*answers, a)
		return err
	})
}

func decodeAnswer(message []byte) (a answer, err error) {
	var stored bool
	var failure *pb.Error
	err = eachField(message, func(tag, _ uint64, content []byte) (err error) {
		switch tag {
		case resultStoredTag:
			stored = true
			a.result, err = decodeResult(content, &a.parts)
		case resultErrorTag:
			stored, failure = false, new(pb.Error)
			err = proto.Unmarshal(content, failure)
		}
		return err
	})
	if !stored {
		a = answer{failure: errorFromProto(failure)}
	}
	for i := range a.parts {
		a.parts[i].Duplicate = a.result.Duplicate
	}
	return a, err
}

// decodeResult adds to parts, unless that is nil because the message is one.
func decodeResult(message []byte, parts *[]Result) (result Result, err error) {
	result.Time = time.Unix(0, 0)
	err = eachField(message, func(tag, number uint64, content []byte) error {
		switch tag {
		case storedFirstLSNTag:
			result.FirstLSN = number
		case storedLastLSNTag:
			result.LastLSN = number
		case storedTimeTag:
			result.Time = time.Unix(0, int64(number))
		case storedDuplicateTag:
			result.Duplicate = number != 0
		case storedLogIDTag:
			result.LogID = number
		case storedPartsTag:
			if parts != nil {
				part, err := decodeResult(content, nil)
				*parts = append(*parts, part)
				return err
			}
		}
		return nil
	})
	return result, err
}

// eachField gives a varint or a fixed64 as a number, and a field that has a size as content.
func eachField(message []byte, visit func(tag, number uint64, content []byte) error) error {
	for len(message) > 0 {
		field, kind, size := protowire.ConsumeTag(message)
		if size < 0 {
			return protowire.ParseError(size)
		}
		var number uint64
		var content []byte
		switch message = message[size:]; kind {
		case protowire.VarintType:
			number, size = protowire.ConsumeVarint(message)
		case protowire.Fixed64Type:
			number, size = protowire.ConsumeFixed64(message)
		case protowire.BytesType:
			content, size = protowire.ConsumeBytes(message)
		default:
			size = protowire.ConsumeFieldValue(field, kind, message)
		}
		if size < 0 {
			return protowire.ParseError(size)
		}
		if err := visit(protowire.EncodeTag(field, kind), number, content); err != nil {
			return err
		}
		message = message[size:]
	}
	return nil
}

// encodeBatch adds a batch to a serialized AppendSessionRequest.
func encodeBatch(out []byte, b *ring.Batch) []byte {
	out, start := beginMessage(out, sessionBatches)
	out = appendBytes(out, batchLog, b.Log)
	if b.Commit {
		out = protowire.AppendBytes(appendTag(out, batchCommit, protowire.BytesType), b.Records)
	} else {
		for rest := b.Records; len(rest) > 0; {
			word := binary.LittleEndian.Uint32(rest)
			end := 4 + word&wordSizeMask
			out, rest = encodePackedRecord(out, word, rest[4:end]), rest[end:]
		}
	}
	out = appendNumber(out, batchLogID, b.LogID)
	out = appendBytes(out, batchProducer, b.Producer)
	out = appendNumber(out, batchSequence, b.Sequence)
	out = appendNumber(out, batchFenceToken, b.FenceToken)
	out = appendNumber(out, batchExpectedNextLSN, b.ExpectedNextLSN)
	if b.ExpectsKeyLSN {
		out = appendOptional(out, batchExpectedKeyLSN, &b.ExpectedKeyLSN)
	}
	out = appendBytes(out, batchClientID, b.ClientID[:])
	out = appendNumber(out, batchNumber, b.Number)
	out = appendNumber(out, batchAnsweredBelow, b.AnsweredBelow)
	out = appendNumber(out, batchAfterBatch, b.AfterBatch)
	out = appendNumber(out, batchResent, protowire.EncodeBool(b.Resent))
	return endMessage(out, start)
}

// encodeAppend adds a part to a serialized Commit.
func encodeAppend(out []byte, a *CommitAppend) []byte {
	out, start := beginMessage(out, commitAppends)
	out = appendBytes(out, batchLog, a.Log)
	for i := range a.Records {
		r := &a.Records[i]
		var record, header int
		out, record = beginMessage(out, batchRecords)
		out = appendBytes(appendBytes(out, recordBody, r.Body), recordKey, r.Key)
		for _, h := range r.Headers {
			out, header = beginMessage(out, recordHeaders)
			out = endMessage(appendBytes(appendBytes(out, headerName, h.Name), headerValue, h.Value), header)
		}
		if !r.WriterTime.IsZero() {
			out = appendFixed64(out, recordWriterTime, uint64(r.WriterTime.UnixNano()))
		}
		out = endMessage(out, record)
	}
	out = appendNumber(out, batchLogID, a.LogID)
	out = appendNumber(out, batchFenceToken, a.FenceToken)
	out = appendNumber(out, batchExpectedNextLSN, a.ExpectedNextLSN)
	out = appendOptional(out, batchExpectedKeyLSN, a.ExpectedKeyLSN)
	return endMessage(out, start)
}

// encodeCursor adds a part to a serialized Commit.
func encodeCursor(out []byte, c *CommitCursor) []byte {
	out, start := beginMessage(out, commitCursors)
	out = appendBytes(out, cursorLog, c.Log)
	out = appendNumber(out, cursorLogID, c.LogID)
	out = appendBytes(out, cursorName, c.Cursor)
	out = appendNumber(out, cursorNextLSN, c.NextLSN)
	out = appendOptional(out, cursorExpectedNextLSN, c.ExpectedNextLSN)
	if c.Holds != nil {
		holds := protowire.EncodeBool(*c.Holds)
		out = appendOptional(out, cursorHolds, &holds)
	}
	out = appendNumber(out, cursorFenceToken, c.FenceToken)
	return endMessage(out, start)
}

// encodePackedRecord takes one as its word and the rest.
func encodePackedRecord(out []byte, word uint32, rest []byte) []byte {
	if word <= wordSizeMask && len(rest) > 0 {
		// A body alone, as most are, has a size that is known in advance.
		size := 1 + protowire.SizeBytes(len(rest))
		out = protowire.AppendVarint(appendTag(out, batchRecords, protowire.BytesType), uint64(size))
		return appendBytes(out, recordBody, rest)
	}
	out, start := beginMessage(out, batchRecords)
	if word&wordHasTime != 0 {
		out, rest = appendFixed64(out, recordWriterTime, binary.LittleEndian.Uint64(rest)), rest[writerTimeBytes:]
	}
	if word&wordHasKey != 0 {
		size := uint32(binary.LittleEndian.Uint16(rest))
		if rest = rest[2:]; size == 0 {
			size, rest = binary.LittleEndian.Uint32(rest), rest[4:]
		}
		out, rest = appendBytes(out, recordKey, rest[:size]), rest[size:]
	}
	if word&wordHasHeaders != 0 {
		count := rest[0]
		for rest = rest[1:]; count > 0; count-- {
			nameEnd := 3 + int(rest[0])
			end := nameEnd + int(binary.LittleEndian.Uint16(rest[1:]))
			var header int
			out, header = beginMessage(out, recordHeaders)
			out = appendBytes(out, headerName, rest[3:nameEnd])
			out = appendBytes(out, headerValue, rest[nameEnd:end])
			out, rest = endMessage(out, header), rest[end:]
		}
	}
	return endMessage(appendBytes(out, recordBody, rest), start)
}

// appendTag is for fields below 16, whose tags are one byte.
func appendTag(out []byte, field byte, kind protowire.Type) []byte {
	return append(out, field<<3|byte(kind))
}

func appendNumber(out []byte, field byte, value uint64) []byte {
	if value == 0 {
		return out
	}
	return protowire.AppendVarint(appendTag(out, field, protowire.VarintType), value)
}

func appendOptional(out []byte, field byte, value *uint64) []byte {
	if value == nil {
		return out
	}
	return protowire.AppendVarint(appendTag(out, field, protowire.VarintType), *value)
}

func appendFixed64(out []byte, field byte, value uint64) []byte {
	return protowire.AppendFixed64(appendTag(out, field, protowire.Fixed64Type), value)
}

func appendBytes[Bytes string | []byte](out []byte, field byte, value Bytes) []byte {
	if len(value) == 0 {
		return out
	}
	out = protowire.AppendVarint(appendTag(out, field, protowire.BytesType), uint64(len(value)))
	return append(out, value...)
}

// beginMessage leaves one byte for the size, and returns where the content starts.
func beginMessage(out []byte, field byte) ([]byte, int) {
	out = append(appendTag(out, field, protowire.BytesType), 0)
	return out, len(out)
}

// endMessage fills in the size, moving the content if that takes more room.
func endMessage(out []byte, start int) []byte {
	size := uint64(len(out) - start)
	if extra := protowire.SizeVarint(size) - 1; extra > 0 {
		out = append(out, make([]byte, extra)...)
		copy(out[start+extra:], out[start:])
	}
	binary.PutUvarint(out[start-1:], size)
	return out
}
