package main

import (
	"context"
	"errors"

	"firmlog.dev/firmlog"
)

var errHandler = errors.New("the handler was told to fail")

type consumer struct {
	cancel  context.CancelFunc
	done    chan struct{}
	handled int
	err     error
}

func startConsumer(log firmlog.Log, r *request) *consumer {
	ctx, cancel := context.WithCancel(context.Background())
	c := &consumer{cancel: cancel, done: make(chan struct{})}
	handle := func(record firmlog.Record) (outputs []firmlog.Output, err error) {
		if c.handled++; string(record.Body) == "fail" {
			return nil, errHandler
		}
		for _, name := range r.Outputs {
			outputs = append(outputs, firmlog.Output{Log: name, Record: record})
		}
		return outputs, nil
	}
	go func() {
		defer close(c.done)
		c.err = log.Consume(ctx, valueOf(r.Cursor), firmlog.ConsumeOptions{UntilCaughtUp: r.UntilCaughtUp}, handle)
	}()
	return c
}

func (c *consumer) end(cancel bool) (object, error) {
	if cancel {
		c.cancel()
	}
	<-c.done
	answer := object{"handled": c.handled, "handler_failed": c.err == errHandler}
	var failure *firmlog.Error
	if c.err == errHandler || cancel && errors.As(c.err, &failure) && failure.Reason == firmlog.ErrCancelled {
		return answer, nil
	}
	return answer, c.err
}
