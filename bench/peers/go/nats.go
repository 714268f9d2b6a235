package main

import (
	"context"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const subject = "bench"

var createStream sync.Once

type natsClient struct {
	connection *nats.Conn
	stream     jetstream.JetStream
	body       []byte
}

func connectNATS(address string, body []byte) (client, error) {
	connection, err := nats.Connect("nats://" + address)
	if err != nil {
		return nil, err
	}
	stream, err := jetstream.New(connection, jetstream.WithDefaultTimeout(time.Minute),
		jetstream.WithPublishAsyncMaxPending(maxOpenCalls*maxGroup))
	if err != nil {
		return nil, err
	}
	createStream.Do(func() {
		_, err = stream.CreateStream(context.Background(), jetstream.StreamConfig{
			Name: subject, Storage: jetstream.FileStorage, Replicas: 1,
		})
	})
	return &natsClient{connection, stream, body}, err
}

func (c *natsClient) append(n int) error {
	if n == 1 {
		_, err := c.stream.Publish(context.Background(), subject, c.body)
		return err
	}
	answers := make([]jetstream.PubAckFuture, n)
	for i := range answers {
		var err error
		if answers[i], err = c.stream.PublishAsync(subject, c.body); err != nil {
			return err
		}
	}
	for _, answer := range answers {
		select {
		case <-answer.Ok():
		case err := <-answer.Err():
			return err
		}
	}
	return nil
}

func (c *natsClient) close() { c.connection.Close() }
