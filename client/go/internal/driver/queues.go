package main

import (
	"context"
	"errors"
	"time"

	"firmlog.dev/firmlog"
)

type queueSettings struct {
	OrderByKey       *bool   `json:"order_by_key"`
	LeaseMillis      *int64  `json:"lease_millis"`
	MaxLeaseMillis   *int64  `json:"max_lease_millis"`
	BackoffMillis    *int64  `json:"backoff_millis"`
	MaxBackoffMillis *int64  `json:"max_backoff_millis"`
	DeadLetterLog    *string `json:"dead_letter_log"`
	MaxAttempts      *uint32 `json:"max_attempts"`
	MaxPending       *uint32 `json:"max_pending"`
}

func (s queueSettings) queueUpdate() firmlog.QueueUpdate {
	duration := func(millis *int64) *time.Duration {
		if millis == nil {
			return nil
		}
		d := milliseconds(*millis)
		return &d
	}
	return firmlog.QueueUpdate{
		Lease: duration(s.LeaseMillis), MaxLease: duration(s.MaxLeaseMillis),
		Backoff: duration(s.BackoffMillis), MaxBackoff: duration(s.MaxBackoffMillis),
		OrderByKey: s.OrderByKey, DeadLetterLog: s.DeadLetterLog, MaxAttempts: s.MaxAttempts, MaxPending: s.MaxPending,
	}
}

func (s queueSettings) wholeQueue() firmlog.QueueSettings {
	duration := func(millis *int64) time.Duration {
		if millis != nil && *millis == 0 {
			return -1 // None, where 0 would be the default.
		}
		return milliseconds(valueOf(millis))
	}
	return firmlog.QueueSettings{
		OrderByKey: valueOf(s.OrderByKey), Lease: duration(s.LeaseMillis), MaxLease: duration(s.MaxLeaseMillis),
		Backoff: duration(s.BackoffMillis), MaxBackoff: duration(s.MaxBackoffMillis),
		DeadLetterLog: valueOf(s.DeadLetterLog), MaxAttempts: valueOf(s.MaxAttempts), MaxPending: valueOf(s.MaxPending),
	}
}

func (d *driver) queueOp(ctx context.Context, l firmlog.Log, r *request) (object, error) {
	switch r.Op {
	case "create_queue":
		info, err := l.CreateQueue(ctx, r.Queue,
			firmlog.QueueOptions{QueueSettings: r.Settings.wholeQueue(), FromLSN: r.FromLSN, OnlyNew: r.OnlyNew})
		return object{"queue": queueObject(info)}, err
	case "update_queue":
		info, err := l.UpdateQueue(ctx, r.Queue, r.Settings.queueUpdate())
		return object{"queue": queueObject(info)}, err
	case "describe_queue":
		info, err := l.DescribeQueue(ctx, r.Queue)
		return object{"queue": queueObject(info)}, err
	case "delete_queue":
		return object{}, l.DeleteQueue(ctx, r.Queue)
	case "list_queues":
		list := l.Queues
		if r.Log == "" {
			list = d.client.Queues
		}
		queues, err := list(ctx)
		return object{"queues": objects(queues, queueObject)}, err
	case "list_pending":
		records := []object{}
		for record, err := range l.PendingRecords(ctx, r.Queue, 0) {
			if err != nil {
				return nil, err
			}
			records = append(records, pendingObject(record))
		}
		return object{"records": records}, nil
	case "redrive":
		redrive, err := l.Redrive(ctx, r.Queue, r.Limit)
		return object{"redriven": redrive.Redriven, "queue_is_full": redrive.QueueIsFull}, err
	case "start_worker":
		d.workers[r.Worker] = startWorker(l, r)
	case "watch_worker":
		return d.workers[r.Worker].watch(), nil
	case "open_gate":
		d.workers[r.Worker].openGate()
	case "stop_worker":
		d.workers[r.Worker].stop()
	case "end_worker":
		return object{}, d.workers[r.Worker].end()
	default:
		return nil, errors.New("unknown op " + r.Op)
	}
	return object{}, nil
}

func queueObject(q firmlog.QueueInfo) object {
	s := q.Settings
	return object{
		"log": q.Log, "log_id": q.LogID, "name": q.Name, "id": q.ID, "floor_lsn": q.FloorLSN,
		"backlog": q.Backlog, "oldest_age_nanos": q.OldestAge, "leased": q.Leased, "retrying": q.Retrying,
		"rejected": q.Rejected, "workers": q.Workers, "done": q.Done, "retries": q.Retries, "dead": q.Dead,
		"lost": q.Lost, "problem": q.Problem,
		"settings": object{
			"order_by_key": s.OrderByKey, "lease_millis": s.Lease.Milliseconds(), "max_lease_millis": s.MaxLease.Milliseconds(),
			"backoff_millis": s.Backoff.Milliseconds(), "max_backoff_millis": s.MaxBackoff.Milliseconds(),
			"dead_letter_log": s.DeadLetterLog, "max_attempts": s.MaxAttempts, "max_pending": s.MaxPending,
		},
	}
}

func pendingObject(r firmlog.PendingRecord) object {
	return object{
		"lsn": r.LSN, "state": r.State.String(), "attempts": r.Attempts, "worker": r.Worker,
		"due_in_nanos": r.DueIn, "error": present([]byte(r.Error)), "key": present(r.Key),
	}
}
