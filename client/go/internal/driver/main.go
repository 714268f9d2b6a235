// The driver turns lines of JSON into calls of the client, for the suite in
// tests/conformance, whose README has the protocol.
package main

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"io"
	"log"
	"log/slog"
	"maps"
	"os"
	"slices"
	"time"

	"firmlog.dev/firmlog"
)

type driver struct {
	client    *firmlog.Client
	writers   map[string]*firmlog.Writer
	futures   map[string]firmlog.Pending
	readers   map[string]*reader
	loads     map[string]*load
	consumers map[string]*consumer
	workers   map[string]*worker
}

func main() {
	var d driver
	in, out := json.NewDecoder(bufio.NewReader(os.Stdin)), json.NewEncoder(os.Stdout)
	for {
		var r request
		if err := in.Decode(&r); err == io.EOF {
			return
		} else if err != nil {
			log.Fatal(err)
		}
		ok, err := d.serve(&r)
		answer := object{"ok": ok}
		var failure *firmlog.Error
		if errors.As(err, &failure) {
			answer = object{"error": errorObject(failure)}
		} else if err != nil {
			log.Fatal(err)
		}
		if err := out.Encode(answer); err != nil {
			log.Fatal(err)
		}
	}
}

func (d *driver) serve(r *request) (object, error) {
	ctx := context.Background()
	if r.Op == "connect" {
		return object{}, d.connect(ctx, r)
	}
	if r.TimeoutMs != nil {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, milliseconds(*r.TimeoutMs))
		defer cancel()
	}
	l := d.client.Log(r.Log).WithID(r.LogID)
	switch r.Op {
	case "close":
		d.client.Close()
	case "flush":
		d.client.Flush(ctx)
	case "open_writer":
		w, err := l.NewWriter(ctx, firmlog.WriterOptions{Producer: r.Producer, Sequence: r.Sequence, FenceToken: r.FenceToken})
		d.writers[r.Writer] = w
		return object{}, err
	case "append":
		var to appender = l
		if r.Writer != "" {
			to = d.writers[r.Writer]
		}
		if r.Future == "" {
			result, err := to.AppendBatch(ctx, r.batch())
			return resultObject(result), err
		}
		d.futures[r.Future] = to.AppendBatchAsync(ctx, r.batch())
	case "wait":
		result, err := d.futures[r.Future].Wait(ctx)
		return resultObject(result), err
	case "commit":
		results, err := d.client.Commit(ctx, r.commit())
		return object{"parts": objects(results, resultObject)}, err
	case "start_consumer":
		d.consumers[r.Consumer] = startConsumer(l, r)
	case "end_consumer":
		return d.consumers[r.Consumer].end(r.Cancel)
	case "open_reader":
		d.readers[r.Reader] = openReader(l, r.readOptions())
	case "read_batches":
		return readBatches(l, r.readOptions())
	case "next":
		return d.readers[r.Reader].take(r.Count, r.CancelAfterMs)
	case "start_load":
		d.loads[r.Load] = startLoad(l, r)
	case "stop_load":
		return d.loads[r.Load].stop()
	case "log_message":
		return object{}, logMessage(ctx, l, r)
	case "bench":
		return bench(ctx, d.client, r)
	default:
		return d.unary(ctx, l, r)
	}
	return object{}, nil
}

func (d *driver) connect(ctx context.Context, r *request) error {
	if d.client != nil {
		for _, reader := range d.readers {
			reader.stop()
		}
		d.client.Close()
	}
	options := firmlog.Options{MaxBufferedBytes: r.MaxBufferedBytes, Token: r.Token}
	if r.TLS != nil {
		options.TLS = r.TLS.config()
	}
	if r.TimeoutMs != nil {
		options.Timeout = milliseconds(*r.TimeoutMs)
	}
	client, err := firmlog.Connect(ctx, r.Address, &options)
	*d = driver{
		client, map[string]*firmlog.Writer{}, map[string]firmlog.Pending{},
		map[string]*reader{}, map[string]*load{}, map[string]*consumer{}, map[string]*worker{},
	}
	return err
}

func (d *driver) unary(ctx context.Context, l firmlog.Log, r *request) (object, error) {
	switch r.Op {
	case "get_info":
		info, err := d.client.Info(ctx)
		return infoObject(info), err
	case "create_log":
		info, err := l.Create(ctx, r.Settings.whole())
		return object{"log": logObject(info)}, err
	case "update_log":
		update := r.update()
		update.FenceToken = r.FenceToken
		info, err := l.Update(ctx, update)
		return object{"log": logObject(info)}, err
	case "describe_log":
		info, err := l.Describe(ctx)
		return object{"log": logObject(info)}, err
	case "delete_log":
		return object{}, l.Delete(ctx, r.FenceToken)
	case "list_logs":
		logs := []object{}
		for info, err := range d.client.Logs(ctx, r.Prefix) {
			if err != nil {
				return nil, err
			}
			logs = append(logs, logObject(info))
		}
		return object{"logs": logs}, nil
	case "fence":
		if r.ExpectedToken != nil {
			return fenceObject(l.FenceIf(ctx, *r.ExpectedToken))
		}
		return fenceObject(l.Fence(ctx))
	case "trim":
		trim, err := l.Trim(ctx, r.BeforeLSN, r.FenceToken)
		return object{"first_lsn": trim.FirstLSN, "held_by": trim.HeldBy}, err
	case "get_producer":
		p, err := l.Producer(ctx, r.Producer)
		return object{"next_sequence": p.NextSequence, "last_lsn": p.LastLSN, "checksum": p.Checksum}, err
	case "delete_producer":
		return object{}, l.DeleteProducer(ctx, r.Producer)
	case "get_latest":
		latest, err := l.Latest(ctx, r.Key)
		answer := object{"lsn": latest.LSN}
		if latest.Record != nil {
			answer["record"] = recordObject(*latest.Record)
		}
		return answer, err
	case "set_cursor":
		cursor, err := l.SetCursor(ctx, valueOf(r.Cursor), r.cursorUpdate())
		return object{"cursor": cursorObject(cursor)}, err
	case "get_cursor":
		cursor, err := l.Cursor(ctx, valueOf(r.Cursor))
		return object{"cursor": cursorObject(cursor)}, err
	case "delete_cursor":
		return object{}, l.DeleteCursor(ctx, valueOf(r.Cursor))
	case "list_cursors":
		cursors, err := l.Cursors(ctx)
		return object{"cursors": objects(cursors, cursorObject)}, err
	}
	return d.queueOp(ctx, l, r)
}

func logMessage(ctx context.Context, l firmlog.Log, r *request) error {
	options := firmlog.HandlerOptions{Logger: r.Logger}
	options.Level = slog.LevelDebug
	handler, err := firmlog.NewHandler(ctx, l, &options)
	if err != nil {
		return err
	}
	levels := map[string]slog.Level{
		"debug": slog.LevelDebug, "info": slog.LevelInfo, "warning": slog.LevelWarn,
		"error": slog.LevelError, "critical": slog.LevelError + 4,
	}
	var attrs []slog.Attr
	for _, name := range slices.Sorted(maps.Keys(r.Fields)) {
		attrs = append(attrs, slog.Any(name, r.Fields[name]))
	}
	slog.New(handler).LogAttrs(ctx, levels[r.Level], r.Message, attrs...)
	return nil
}

func milliseconds(count int64) time.Duration { return time.Duration(count) * time.Millisecond }
