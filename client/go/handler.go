package firmlog

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// docs/clients.md gives the shape of an entry, which Python shares.
const (
	entryTimeLayout = "2006-01-02T15:04:05.000000Z"
	maxLoggerBytes  = 1024
	// Leaves room in a record for the headers, and for saying that it was cut.
	maxEntryBytes = MaxRecordBytes - 4096
	// What is kept of each field of an entry that is too large.
	cutFieldBytes = 64 << 10
)

// HandlerOptions may be left zero.
type HandlerOptions struct {
	slog.HandlerOptions
	// Wait makes each logging call return only once its record is durable.
	Wait bool
	// Logger is the value of the header "logger". The default is the program's name.
	Logger string
}

// NewHandler returns a [slog.Handler] that appends each entry to the log as one
// record, with the headers "level" and "logger". The body is in the form of
// [slog.JSONHandler], with the time in UTC and no newline. An entry that is too
// large is cut. The options may be nil. It fails if the log does not exist.
//
// An entry is kept even if its context is cancelled. Logging does not wait for
// the daemon: entries are held until it takes them, and new ones are dropped
// while the log's come to [Options.MaxBufferedBytes]. A line on standard error
// says when an outage begins, and another how many entries it cost.
//
// [Client.Flush] and [Client.Close] wait for the entries, until none has gone out
// for [Options.Timeout], and report the first that failed.
func NewHandler(ctx context.Context, log Log, options *HandlerOptions) (slog.Handler, error) {
	if _, err := log.Describe(ctx); err != nil {
		return nil, err
	}
	options = cmp.Or(options, &HandlerOptions{})
	settings, replace := options.HandlerOptions, options.ReplaceAttr
	settings.ReplaceAttr = func(groups []string, a slog.Attr) slog.Attr {
		if replace != nil {
			a = replace(groups, a)
		}
		if len(groups) == 0 && a.Key == slog.TimeKey && a.Value.Kind() == slog.KindTime {
			a.Value = slog.StringValue(a.Value.Time().UTC().Format(entryTimeLayout))
		}
		return a
	}
	logger := cut(cmp.Or(options.Logger, filepath.Base(os.Args[0])), maxLoggerBytes)
	h := handler{json: slog.NewJSONHandler(entryWriter{}, &settings), log: log, logger: []byte(logger)}
	if !options.Wait {
		h.spool = log.client.spools.of(log)
	}
	return h, nil
}

// An entryWriter hands each entry back through the JSONHandler, as its error.
// That holds a lock while it writes, and knows nothing of headers.
type entryWriter struct{}

type encodedEntry []byte

func (encodedEntry) Error() string { return "the entry is encoded" }

func (entryWriter) Write(entry []byte) (int, error) {
	return len(entry), encodedEntry(bytes.Clone(bytes.TrimSuffix(entry, []byte("\n"))))
}

type handler struct {
	json    slog.Handler
	log     Log
	logger  []byte
	spool   *spool // Nil if each call waits.
	grouped bool
}

func (h handler) Handle(ctx context.Context, entry slog.Record) error {
	err := h.json.Handle(ctx, h.withoutClashes(entry))
	body, ok := err.(encodedEntry)
	if !ok {
		return err
	}
	if len(body) > maxEntryBytes {
		body = cutEntry(body)
	}
	record := Record{Body: body, Headers: []Header{{"level", []byte(entry.Level.String())}, {"logger", h.logger}}}
	if h.spool != nil {
		return h.spool.put(record).orNil()
	}
	// As an asynchronous append, its failure also shows in a flush.
	background := context.Background()
	_, err = h.log.AppendBatchAsync(background, Batch{Records: []Record{record}}).Wait(background)
	return err
}

func (h handler) Enabled(ctx context.Context, level slog.Level) bool {
	return h.json.Enabled(ctx, level)
}

func (h handler) WithAttrs(attrs []slog.Attr) slog.Handler {
	attrs = slices.Clone(attrs)
	for i := range attrs {
		attrs[i] = h.renamed(attrs[i])
	}
	h.json = h.json.WithAttrs(attrs)
	return h
}

func (h handler) WithGroup(name string) slog.Handler {
	h.json, h.grouped = h.json.WithGroup(name), h.grouped || name != ""
	return h
}

// renamed keeps a query from taking an attribute for the entry's own time, level or message.
func (h handler) renamed(a slog.Attr) slog.Attr {
	if !h.grouped && (a.Key == slog.TimeKey || a.Key == slog.LevelKey || a.Key == slog.MessageKey) {
		a.Key += "_"
	}
	return a
}

func (h handler) withoutClashes(entry slog.Record) slog.Record {
	changed := slog.NewRecord(entry.Time, entry.Level, entry.Message, entry.PC)
	for a := range entry.Attrs {
		changed.AddAttrs(h.renamed(a))
	}
	return changed
}

func cut(text string, size int) string { return strings.ToValidUTF8(text[:min(size, len(text))], "") }

// cutEntry shortens the long fields of a JSON object, and leaves out those that still do not fit.
func cutEntry(entry []byte) []byte {
	body := []byte("{")
	fields := json.NewDecoder(bytes.NewReader(entry))
	for _, err := fields.Token(); err == nil && fields.More(); {
		var key json.Token
		var value json.RawMessage
		if key, err = fields.Token(); err != nil || fields.Decode(&value) != nil {
			break
		}
		if len(value) > cutFieldBytes {
			var text string
			if json.Unmarshal(value, &text) != nil {
				text = string(value)
			}
			value, _ = json.Marshal(cut(text, cutFieldBytes))
		}
		if name, _ := json.Marshal(key); len(body)+len(name)+len(value) < maxEntryBytes {
			body = fmt.Appendf(body, "%s:%s,", name, value)
		}
	}
	return fmt.Appendf(body, `"truncated":%d}`, len(entry))
}
