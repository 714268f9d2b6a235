package main

import (
	"context"
	"iter"
	"time"

	"firmlog.dev/firmlog"
)

type reader struct {
	next   func() (firmlog.Record, error, bool)
	stop   func()
	cancel context.CancelFunc
}

func openReader(l firmlog.Log, options firmlog.ReadOptions) *reader {
	ctx, cancel := context.WithCancel(context.Background())
	next, stop := iter.Pull2(l.Read(ctx, options))
	return &reader{next, stop, cancel}
}

func (r *reader) take(count int, cancelAfterMs *int64) (object, error) {
	if cancelAfterMs != nil {
		defer time.AfterFunc(milliseconds(*cancelAfterMs), r.cancel).Stop()
	}
	records := []object{}
	for count == 0 || len(records) < count {
		record, err, more := r.next()
		if err != nil || !more {
			return object{"records": records, "end": true}, err
		}
		records = append(records, recordObject(record))
	}
	return object{"records": records}, nil
}

func readBatches(l firmlog.Log, options firmlog.ReadOptions) (object, error) {
	batches := []object{}
	for b, err := range l.ReadBatches(context.Background(), options) {
		if err != nil {
			return nil, err
		}
		batch := object{
			"records": objects(b.Records, recordObject), "next_lsn": b.NextLSN, "end_lsn": b.EndLSN,
			"scanned_records": b.Scanned,
		}
		if !b.Reached.IsZero() {
			batch["reached_unix_nanos"] = b.Reached.UnixNano()
		}
		batches = append(batches, batch)
	}
	return object{"batches": batches}, nil
}

type filter struct {
	Regex      *string
	Header     *firmlog.Header
	HeaderName *string `json:"header_name"`
	Key        *[]byte
	Negate     bool
	IgnoreCase bool `json:"ignore_case"`
}

func (f filter) filter() (made firmlog.Filter) {
	switch {
	case f.Regex != nil:
		made = firmlog.Regex(*f.Regex)
	case f.Header != nil:
		made = firmlog.HeaderIs(f.Header.Name, f.Header.Value)
	case f.HeaderName != nil:
		made = firmlog.HasHeader(*f.HeaderName)
	case f.Key != nil:
		made = firmlog.KeyIs(*f.Key)
	}
	if f.IgnoreCase {
		made = made.IgnoreCase()
	}
	if f.Negate {
		made = firmlog.Not(made)
	}
	return made
}
