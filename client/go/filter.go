package firmlog

import (
	"unicode/utf8"

	pb "firmlog.dev/firmlog/firmlogpb"
)

// A Filter is a test that the daemon makes of each record; see
// [ReadOptions.Filters]. A read refuses the zero value.
type Filter struct {
	set func(*pb.Filter)
	// Its expression or header name, which protobuf needs to be UTF-8.
	text               string
	negate, ignoreCase bool
}

// Regex passes a record if a line of its body contains a match of the
// expression, in RE2's syntax.
func Regex(expression string) Filter {
	return Filter{text: expression, set: func(f *pb.Filter) {
		f.Test = &pb.Filter_Regex{Regex: expression}
	}}
}

// HeaderIs passes a record that has a header with this name and exactly this value.
func HeaderIs(name string, value []byte) Filter {
	return Filter{text: name, set: func(f *pb.Filter) {
		f.Test = &pb.Filter_Header{Header: &pb.Header{Name: name, Value: value}}
	}}
}

// HasHeader passes a record that has a header with this name.
func HasHeader(name string) Filter {
	return Filter{text: name, set: func(f *pb.Filter) {
		f.Test = &pb.Filter_HeaderName{HeaderName: name}
	}}
}

// KeyIs passes a record that has exactly this key. Empty means no key.
func KeyIs(key []byte) Filter {
	return Filter{set: func(f *pb.Filter) { f.Test = &pb.Filter_Key{Key: key} }}
}

// Not passes the records that f does not.
func Not(f Filter) Filter {
	f.negate = !f.negate
	return f
}

// IgnoreCase returns a [Regex] filter that matches letters of either case.
func (f Filter) IgnoreCase() Filter {
	f.ignoreCase = true
	return f
}

func (f Filter) toProto() (*pb.Filter, *Error) {
	if !utf8.ValidString(f.text) {
		return nil, refusal(ErrInvalidArgument, "a filter's expression or header name must be UTF-8, and %.40q is not", f.text)
	}
	message := &pb.Filter{Negate: f.negate, IgnoreCase: f.ignoreCase}
	if f.set != nil {
		f.set(message)
	}
	return message, nil
}
