package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

type record struct {
	Key, Value *string
	Headers    [][2]*string
	Time       *int64
	Partition  int32
}

type driver struct {
	settings           settings
	producer, consumer *kgo.Client
	sent               []chan kgo.ProduceResult

	lock              sync.Mutex // The group's callbacks have their own goroutine.
	assigned, revoked []int32
}

func (d *driver) run(next command) (result object, err error) {
	switch next.Op {
	case "configure":
		d.settings = next.Settings
		d.producer, err = d.settings.connect(d.settings.producerOptions()...)
	case "close":
		d.close()
	case "create":
		err = d.create(next.Topic, next.Partitions)
	case "produce":
		for _, each := range next.Records {
			d.produce(next.Topic, each)
		}
	case "flush":
		return d.flush()
	case "transact":
		err = d.producer.BeginTransaction()
	case "subscribe":
		err = d.subscribe(next.Topic)
	case "poll":
		return d.poll()
	case "commit":
		err = d.consumer.CommitUncommittedOffsets(context.Background())
	case "offset_at":
		return d.offsetAt(next.Topic, next.Time)
	default:
		err = fmt.Errorf("there is no op %q", next.Op)
	}
	return object{}, err
}

func (d *driver) close() {
	for _, client := range []*kgo.Client{d.producer, d.consumer} {
		if client != nil {
			client.Close()
		}
	}
	*d = driver{}
}

func (d *driver) create(topic string, partitions int32) error {
	request := kmsg.NewPtrCreateTopicsRequest()
	request.Topics = []kmsg.CreateTopicsRequestTopic{
		{Topic: topic, NumPartitions: partitions, ReplicationFactor: -1},
	}
	response, err := request.RequestWith(context.Background(), d.producer)
	if err != nil {
		return err
	}
	return kerr.ErrorForCode(response.Topics[0].ErrorCode)
}

func (d *driver) offsetAt(topic string, millis int64) (object, error) {
	request := kmsg.NewPtrListOffsetsRequest()
	request.Topics = []kmsg.ListOffsetsRequestTopic{{
		Topic:      topic,
		Partitions: []kmsg.ListOffsetsRequestTopicPartition{{CurrentLeaderEpoch: -1, Timestamp: millis}},
	}}
	response, err := request.RequestWith(context.Background(), d.producer)
	if err != nil {
		return nil, err
	}
	found := response.Topics[0].Partitions[0]
	return object{"offset": found.Offset}, kerr.ErrorForCode(found.ErrorCode)
}

func (d *driver) produce(topic string, fields record) {
	made := &kgo.Record{
		Topic: topic, Partition: fields.Partition, Key: toBytes(fields.Key), Value: toBytes(fields.Value),
	}
	if fields.Time != nil {
		made.Timestamp = time.UnixMilli(*fields.Time)
	}
	for _, header := range fields.Headers {
		made.Headers = append(made.Headers, kgo.RecordHeader{Key: *header[0], Value: toBytes(header[1])})
	}
	result := make(chan kgo.ProduceResult, 1)
	d.sent = append(d.sent, result)
	d.producer.Produce(context.Background(), made, func(stored *kgo.Record, err error) {
		result <- kgo.ProduceResult{Record: stored, Err: err}
	})
}

func (d *driver) flush() (object, error) {
	var results kgo.ProduceResults
	offsets := []int64{}
	for _, owed := range d.sent {
		result := <-owed
		results, offsets = append(results, result), append(offsets, result.Record.Offset)
	}
	d.sent = nil
	return object{"offsets": offsets}, results.FirstErr()
}

func (d *driver) subscribe(topic string) (err error) {
	gain := func(_ context.Context, _ *kgo.Client, partitions map[string][]int32) {
		d.lock.Lock()
		defer d.lock.Unlock()
		d.assigned = append(d.assigned, partitions[topic]...)
	}
	lose := func(_ context.Context, _ *kgo.Client, partitions map[string][]int32) {
		d.lock.Lock()
		defer d.lock.Unlock()
		lost := partitions[topic]
		d.revoked = append(d.revoked, lost...)
		d.assigned = slices.DeleteFunc(d.assigned, func(n int32) bool { return slices.Contains(lost, n) })
	}
	options := []kgo.Opt{kgo.ConsumeTopics(topic)}
	if d.settings.Group != "" {
		options = append(options, d.settings.groupOptions()...)
		options = append(options, kgo.OnPartitionsAssigned(gain), kgo.OnPartitionsRevoked(lose), kgo.OnPartitionsLost(lose))
	}
	d.consumer, err = d.settings.connect(options...)
	return err
}

func (d *driver) poll() (object, error) {
	briefly, cancel := context.WithTimeout(context.Background(), 100*time.Millisecond)
	defer cancel()
	fetches := d.consumer.PollFetches(briefly)
	for _, failure := range fetches.Errors() {
		// After a lost session, the client joins again by itself.
		_, lostSession := errors.AsType[*kgo.ErrGroupSession](failure.Err)
		if !lostSession && !errors.Is(failure.Err, context.DeadlineExceeded) {
			return nil, failure.Err
		}
	}
	records := [][]any{}
	for _, each := range fetches.Records() {
		headers := [][2]*string{}
		for _, header := range each.Headers {
			headers = append(headers, [2]*string{&header.Key, toText(header.Value)})
		}
		records = append(records, []any{
			toText(each.Value), toText(each.Key), headers, each.Timestamp.UnixMilli(), each.Partition, each.Offset,
		})
	}
	d.lock.Lock()
	defer d.lock.Unlock()
	assigned, revoked := append([]int32{}, d.assigned...), append([]int32{}, d.revoked...)
	return object{"records": records, "assigned": assigned, "revoked": revoked}, nil
}

func toBytes(text *string) []byte {
	if text == nil {
		return nil
	}
	return []byte(*text)
}

func toText(data []byte) *string {
	if data == nil {
		return nil
	}
	return new(string(data))
}
