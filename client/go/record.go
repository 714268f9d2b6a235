package firmlog

import (
	"encoding/binary"
	"math"
	"strconv"
	"strings"
	"time"

	pb "firmlog.dev/firmlog/firmlogpb"
)

// The limits on records and batches. A record's size is that of its body, key,
// header names and header values, plus 8 bytes for each header and 8 for a
// writer's time.
const (
	MaxKeyBytes         = MaxRecordBytes
	MaxHeaders          = 64
	MaxHeaderNameBytes  = 255
	MaxHeaderValueBytes = 65535
	MaxRecordBytes      = 1 << 20
	MaxBatchBytes       = 3 << 20
	MaxBatchRecords     = 32768

	headerSurchargeBytes = 8
	writerTimeBytes      = 8
	maxNameBytes         = 128
)

// A Header is a name and a value attached to a record. An append takes only
// names in printable ASCII.
type Header struct {
	Name  string
	Value []byte
}

// A Record is one entry of a log.
type Record struct {
	Body []byte
	// Key is empty for no key.
	Key     []byte
	Headers []Header
	// LSN and Time are set by the daemon, and ignored in an append.
	LSN  uint64
	Time time.Time
	// WriterTime is any time of the writer's choice from 1678 to 2261, or zero for
	// none. Reads by time and retention go by Time alone.
	WriterTime time.Time
}

// Size is what counts towards [MaxRecordBytes] and [MaxBatchBytes].
func (r *Record) Size() int {
	size := len(r.Body) + len(r.Key)
	for _, h := range r.Headers {
		size += len(h.Name) + len(h.Value) + headerSurchargeBytes
	}
	if !r.WriterTime.IsZero() {
		size += writerTimeBytes
	}
	return size
}

func recordFromProto(from *pb.Record) Record {
	r := Record{Body: from.Body, Key: from.Key, LSN: from.Lsn, Time: time.Unix(0, from.TimeUnixNanos)}
	if from.WriterTimeUnixNanos != nil {
		r.WriterTime = time.Unix(0, *from.WriterTimeUnixNanos)
	}
	if len(from.Headers) > 0 {
		r.Headers = make([]Header, len(from.Headers))
		for i, h := range from.Headers {
			r.Headers[i] = Header{h.Name, h.Value}
		}
	}
	return r
}

func tooLarge(what string, size, limit int, unit string) *Error {
	return refusal(ErrTooLarge, "%s has %d %s, and the limit is %d", what, size, unit, limit)
}

func unprintable(c rune) bool { return c < ' ' || c > '~' }

func checkHeader(h Header) *Error {
	switch {
	case len(h.Name) > MaxHeaderNameBytes:
		return tooLarge("a header name", len(h.Name), MaxHeaderNameBytes, "bytes")
	case h.Name == "" || strings.ContainsFunc(h.Name, unprintable):
		return refusal(ErrInvalidArgument, "a header name must be printable ASCII, and not empty")
	case len(h.Value) > MaxHeaderValueBytes:
		return tooLarge("a header value", len(h.Value), MaxHeaderValueBytes, "bytes")
	}
	return nil
}

// checkRecord returns the size of a valid record.
func checkRecord(r *Record) (int, *Error) {
	if t := r.WriterTime; !t.IsZero() && !time.Unix(0, unixNanos(t)).Equal(t) {
		return 0, refusal(ErrInvalidArgument, "the writer's time %v is out of range; use the years 1678 to 2261", t)
	}
	if len(r.Headers) > MaxHeaders {
		return 0, tooLarge("a record", len(r.Headers), MaxHeaders, "headers")
	}
	for _, h := range r.Headers {
		if err := checkHeader(h); err != nil {
			return 0, err
		}
	}
	size := r.Size()
	if size > MaxRecordBytes {
		return 0, tooLarge("a record", size, MaxRecordBytes, "bytes")
	}
	return size, nil
}

// checkRecords returns the size of a valid batch.
func checkRecords(records []Record) (total int, err *Error) {
	if len(records) == 0 {
		return 0, refusal(ErrInvalidArgument, "the batch has no records")
	}
	if len(records) > MaxBatchRecords {
		return 0, tooLarge("the batch", len(records), MaxBatchRecords, "records")
	}
	for i := range records {
		size, err := checkRecord(&records[i])
		if err != nil {
			return 0, err
		}
		if total += size; total > MaxBatchBytes {
			return 0, refusal(ErrTooLarge, "the batch passes the limit of %d bytes at record %d of %d",
				MaxBatchBytes, i+1, len(records))
		}
	}
	return total, nil
}

// The word that starts a packed record; see docs/ring.md.
const (
	wordSizeMask   = 1<<24 - 1
	wordHasKey     = 1 << 24
	wordHasHeaders = 1 << 25
	wordHasTime    = 1 << 27

	// Packing adds at most this to the size of a record with a short key.
	packingBytes = 7
)

// packRecord appends a valid record in packed form.
func packRecord(out []byte, r *Record) []byte {
	start := len(out)
	out = append(out, 0, 0, 0, 0)
	var flags uint32
	if !r.WriterTime.IsZero() {
		flags |= wordHasTime
		out = binary.LittleEndian.AppendUint64(out, uint64(r.WriterTime.UnixNano()))
	}
	if len(r.Key) > 0 {
		flags |= wordHasKey
		if len(r.Key) > math.MaxUint16 {
			out = binary.LittleEndian.AppendUint32(append(out, 0, 0), uint32(len(r.Key)))
		} else {
			out = binary.LittleEndian.AppendUint16(out, uint16(len(r.Key)))
		}
		out = append(out, r.Key...)
	}
	if len(r.Headers) > 0 {
		flags |= wordHasHeaders
		out = append(out, byte(len(r.Headers)))
		for _, h := range r.Headers {
			out = append(out, byte(len(h.Name)))
			out = binary.LittleEndian.AppendUint16(out, uint16(len(h.Value)))
			out = append(append(out, h.Name...), h.Value...)
		}
	}
	out = append(out, r.Body...)
	binary.LittleEndian.PutUint32(out[start:], flags|uint32(len(out)-start-4))
	return out
}

func isAlphanumeric(c rune) bool {
	return 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9'
}

// consistsOf reports whether text has only ASCII letters, digits and marks.
func consistsOf(text, marks string) bool {
	return !strings.ContainsFunc(text, func(c rune) bool {
		return !isAlphanumeric(c) && !strings.ContainsRune(marks, c)
	})
}

// A producer whose name starts with this is forgotten after a quiet spell.
const temporaryPrefix = "~"

// checkName checks the name of a "log", "cursor", "queue" or "producer". Protobuf
// cannot even send one that is not UTF-8.
func checkName(kind, name string) *Error {
	stem := name
	if kind == "producer" {
		stem = strings.TrimPrefix(name, temporaryPrefix)
	}
	var problem string
	switch {
	case stem == "":
		problem = "it is empty"
	case len(name) > maxNameBytes:
		problem = "it has " + strconv.Itoa(len(name)) + " bytes, and the limit is " + strconv.Itoa(maxNameBytes)
	case !consistsOf(stem, "._-:"):
		problem = "use only ASCII letters, digits and ._-:"
	case !consistsOf(stem[:1], "_"):
		problem = "start with a letter, a digit or _"
	default:
		return nil
	}
	return refusal(ErrInvalidArgument, "bad %s name %.128q: %s", kind, name, problem)
}
