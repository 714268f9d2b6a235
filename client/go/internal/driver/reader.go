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
