package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"sync"
	"sync/atomic"
	"time"

	"firmlog.dev/firmlog"
)

const (
	// Lets the daemon finish with one record, settlement included, before the next.
	noticePause = time.Millisecond
	hotKeys     = 4
	tinyGroup   = 25_000
)

func (c *firmlogClient) appendNumbered(first, n int) error {
	records := make([]firmlog.Record, n)
	for i := range records {
		records[i].Body = numbered(c.body, first+i)
	}
	_, err := c.log.AppendBatch(context.Background(), firmlog.Batch{Records: records})
	return err
}

func (c *firmlogClient) createQueue(first int) error {
	_, err := c.log.CreateQueue(context.Background(), queueName, firmlog.QueueOptions{FromLSN: uint64(first + 1)})
	return err
}

func (c *firmlogClient) work(b *backlog, _, batch int) error {
	options := firmlog.WorkOptions{Prefetch: batch - 1, UntilEmpty: true}
	return c.log.Work(context.Background(), queueName, options, func(_ context.Context, d firmlog.Delivery) ([]firmlog.Output, error) {
		handle(b, d.Body)
		return nil, nil
	})
}

func (c *firmlogClient) checkAndDeleteQueue(b *backlog) error { return checkAndDelete(c.log, b.size()) }

func checkAndDelete(l firmlog.Log, handled int) error {
	info, err := l.DescribeQueue(context.Background(), queueName)
	if err == nil && (info.Done != uint64(handled) || info.Leased+info.Retries != 0) {
		err = fmt.Errorf("after %d records, the queue is %+v", handled, info)
	}
	return errors.Join(err, l.DeleteQueue(context.Background(), queueName))
}

func checkStopped(err error) {
	if !errors.Is(err, context.Canceled) {
		log.Fatalf("a loop ended with %v", err)
	}
}

// timeNotices appends in turn to a log that has an idle worker, and to one that has a following reader.
func timeNotices(writer, worker, reader *firmlogClient, r request) map[string]float64 {
	ctx, stop := context.WithCancel(context.Background())
	names := []string{"worker", "reader"}
	for _, name := range names {
		_, err := writer.client.Log(name).Create(ctx, firmlog.Settings{})
		check(err)
	}
	worked := writer.client.Log("worker")
	_, err := worked.CreateQueue(ctx, queueName, firmlog.QueueOptions{})
	check(err)

	noticed := make(chan time.Time, 1)
	var loops sync.WaitGroup
	loops.Go(func() {
		checkStopped(worker.client.Log("worker").Work(ctx, queueName, firmlog.WorkOptions{},
			func(context.Context, firmlog.Delivery) ([]firmlog.Output, error) {
				noticed <- time.Now()
				return nil, nil
			}))
	})
	loops.Go(func() {
		for _, err := range reader.client.Log("reader").Read(ctx, firmlog.ReadOptions{Follow: true}) {
			if err != nil {
				checkStopped(err)
			} else {
				noticed <- time.Now()
			}
		}
	})
	meters := []*meter{newMeter(r), newMeter(r)}
	appended := 0
	for ; time.Now().Before(meters[0].end); appended++ {
		for i, m := range meters {
			time.Sleep(noticePause)
			start := time.Now()
			_, err := writer.client.Log(names[i]).Append(ctx, writer.body)
			check(err)
			if at := <-noticed; start.After(m.from) {
				m.nanos, m.last = append(m.nanos, at.Sub(start)), at
			}
		}
	}
	stop()
	loops.Wait()
	check(checkAndDelete(worked, appended))

	figures := map[string]float64{}
	for i, name := range names {
		check(writer.client.Log(name).Delete(context.Background(), 0))
		result := meters[i].result()
		figures[name+"_p50_us"], figures[name+"_p99_us"] = result["p50_us"], result["p99_us"]
	}
	return figures
}

// fillTiny appends records of one byte, with each hot key in turn.
func fillTiny(c *firmlogClient, records int) map[string]float64 {
	group := make([]firmlog.Record, tinyGroup)
	for i := range group {
		group[i] = firmlog.Record{Key: []byte{'a' + byte(i%hotKeys)}, Body: []byte("x")}
	}
	for left := records; left > 0; left -= tinyGroup {
		c.log.AppendBatchAsync(context.Background(), firmlog.Batch{Records: group[:min(left, tinyGroup)]})
	}
	check(c.client.Flush(context.Background()))
	return map[string]float64{"records": float64(records)}
}

// workAtPace works from the log's start at no more than a rate, so that a small backlog lasts as long as a large one.
func workAtPace(clients []*firmlogClient, r request) map[string]float64 {
	ctx, stop := context.WithCancel(context.Background())
	settings := firmlog.QueueSettings{OrderByKey: r.kind == "paced-by-key"}
	_, err := clients[0].log.CreateQueue(ctx, queueName, firmlog.QueueOptions{QueueSettings: settings})
	check(err)
	var handled atomic.Int64
	var workers sync.WaitGroup
	start := time.Now()
	for _, c := range clients {
		workers.Go(func() {
			checkStopped(c.log.Work(ctx, queueName, firmlog.WorkOptions{}, func(context.Context, firmlog.Delivery) ([]firmlog.Output, error) {
				time.Sleep(time.Until(start.Add(duration(float64(handled.Add(1)) / float64(r.rate)))))
				return nil, nil
			}))
		})
	}
	time.Sleep(duration(r.seconds))
	stop()
	if workers.Wait(); handled.Load() == 0 {
		log.Fatal("no record was handled")
	}
	check(checkAndDelete(clients[0].log, int(handled.Load())))
	return map[string]float64{"records": float64(handled.Load())}
}
