package firmlog

import (
	"encoding/binary"

	"google.golang.org/protobuf/encoding/protowire"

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
	batchResume          = 9

	recordBody    = 1
	recordKey     = 2
	recordHeaders = 3

	headerName  = 1
	headerValue = 2
)

// encodeBatch adds a batch to a serialized AppendSessionRequest.
func encodeBatch(out []byte, b *ring.Batch) []byte {
	out, start := beginMessage(out, sessionBatches)
	out = appendBytes(out, batchLog, b.Log)
	for rest := b.Records; len(rest) > 0; {
		word := binary.LittleEndian.Uint32(rest)
		end := 4 + word&wordSizeMask
		out, rest = encodeRecord(out, word, rest[4:end]), rest[end:]
	}
	out = appendNumber(out, batchLogID, b.LogID)
	out = appendBytes(out, batchProducer, b.Producer)
	out = appendNumber(out, batchSequence, b.Sequence)
	out = appendNumber(out, batchFenceToken, b.FenceToken)
	out = appendNumber(out, batchExpectedNextLSN, b.ExpectedNextLSN)
	if b.ExpectsKeyLSN {
		out = protowire.AppendVarint(appendTag(out, batchExpectedKeyLSN, protowire.VarintType), b.ExpectedKeyLSN)
	}
	out = appendNumber(out, batchResume, protowire.EncodeBool(b.Resume))
	return endMessage(out, start)
}

// encodeRecord takes a packed record as its word and the rest.
func encodeRecord(out []byte, word uint32, rest []byte) []byte {
	if word <= wordSizeMask && len(rest) > 0 {
		// A body alone, as most are, has a size that is known in advance.
		size := 1 + protowire.SizeBytes(len(rest))
		out = protowire.AppendVarint(appendTag(out, batchRecords, protowire.BytesType), uint64(size))
		return appendBytes(out, recordBody, rest)
	}
	out, start := beginMessage(out, batchRecords)
	if word&wordHasKey != 0 {
		end := 2 + int(binary.LittleEndian.Uint16(rest))
		out, rest = appendBytes(out, recordKey, rest[2:end]), rest[end:]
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
