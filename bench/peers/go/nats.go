package main

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const subject = "bench"

// Empty until the stream is made. Only the main goroutine connects.
var natsLeader string

type natsClient struct {
	connection *nats.Conn
	stream     jetstream.JetStream
	body       []byte
}

// newStream makes a replica on each server, and returns the address of their leader.
func newStream(addresses []string) (string, error) {
	c, err := dialNATS(addresses[0], nil)
	if err != nil {
		return "", err
	}
	defer c.close()
	config := jetstream.StreamConfig{Name: subject, Storage: jetstream.FileStorage, Replicas: len(addresses)}
	// A new cluster ignores or refuses requests until it has held its elections.
	for giveUp := time.Now().Add(time.Minute); ; time.Sleep(100 * time.Millisecond) {
		ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
		stream, err := c.stream.CreateStream(ctx, config)
		cancel()
		if err == nil {
			if len(addresses) == 1 {
				return addresses[0], nil
			}
			// Each server is named by its address, with no dots.
			leader := strings.ReplaceAll(stream.CachedInfo().Cluster.Leader, "_", ".")
			if slices.Contains(addresses, leader) {
				return leader, nil
			}
			err = fmt.Errorf("the stream's leader is %q", leader)
		}
		if time.Now().After(giveUp) {
			return "", err
		}
	}
}

// connectNATS goes straight to the leader, which saves each request a hop.
func connectNATS(to target) (client, error) {
	if natsLeader == "" {
		var err error
		if natsLeader, err = newStream(strings.Split(to.address, ",")); err != nil {
			return nil, err
		}
	}
	return dialNATS(natsLeader, to.body)
}

func dialNATS(address string, body []byte) (*natsClient, error) {
	connection, err := nats.Connect("nats://" + address)
	if err != nil {
		return nil, err
	}
	stream, err := jetstream.New(connection, jetstream.WithDefaultTimeout(time.Minute),
		jetstream.WithPublishAsyncMaxPending(maxOpenCalls*maxGroup))
	return &natsClient{connection, stream, body}, err
}

func (c *natsClient) append(n int) error {
	if n == 1 {
		_, err := c.stream.Publish(context.Background(), subject, c.body)
		return err
	}
	return c.publish(n, func(int) []byte { return c.body })
}

func (c *natsClient) publish(n int, body func(i int) []byte) error {
	answers := make([]jetstream.PubAckFuture, n)
	for i := range answers {
		var err error
		if answers[i], err = c.stream.PublishAsync(subject, body(i)); err != nil {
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
