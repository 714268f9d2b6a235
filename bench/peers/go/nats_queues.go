package main

import (
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const pullSubject = "$JS.API.CONSUMER.MSG.NEXT." + subject + "." + queueName

func (c *natsClient) appendNumbered(first, n int) error {
	return c.publish(n, func(i int) []byte { return numbered(c.body, first+i) })
}

func (c *natsClient) createQueue(first int) error {
	_, err := c.stream.CreateConsumer(context.Background(), subject, jetstream.ConsumerConfig{
		Durable: queueName, AckPolicy: jetstream.AckExplicitPolicy, MaxAckPending: -1,
		DeliverPolicy: jetstream.DeliverByStartSequencePolicy, OptStartSeq: uint64(first + 1),
	})
	return err
}

// work speaks JetStream's protocol itself, since the library cannot send the next
// pull together with a confirmed acknowledgement. The server takes a connection's
// acknowledgements in order, so confirming a batch's last confirms them all.
func (c *natsClient) work(b *backlog, _, batch int) error {
	inbox, messages := nats.NewInbox(), make(chan *nats.Msg, batch+1)
	if _, err := c.connection.ChanSubscribe(inbox, messages); err != nil {
		return err
	}
	var held []*nats.Msg
	for {
		var err error
		for i, m := range held {
			if handle(b, m.Data); i < len(held)-1 {
				err = errors.Join(err, c.connection.Publish(m.Reply, nil))
			} else {
				err = errors.Join(err, c.connection.PublishRequest(m.Reply, inbox, nil))
			}
		}
		// Asking for no more than is left keeps every pull from waiting.
		wanted := max(0, min(batch, b.size()+batch-int(b.asked.Add(int64(batch)))))
		if wanted > 0 {
			err = errors.Join(err, c.connection.PublishRequest(pullSubject, inbox, strconv.AppendInt(nil, int64(wanted), 10)))
		}
		if err != nil {
			return err
		}
		unconfirmed := len(held)
		for held = held[:0]; len(held) < wanted || unconfirmed > 0; {
			if m := <-messages; len(m.Header) > 0 {
				return fmt.Errorf("the server answered %v", m.Header)
			} else if m.Reply != "" {
				held = append(held, m)
			} else {
				b.confirm(unconfirmed)
				unconfirmed = 0
			}
		}
		if wanted == 0 {
			return nil
		}
	}
}

func (c *natsClient) checkAndDeleteQueue(b *backlog) error {
	consumer, err := c.stream.Consumer(context.Background(), subject, queueName)
	if err != nil {
		return err
	}
	info, size := consumer.CachedInfo(), b.size()
	if b.confirmed.Load() != int64(size) || info.Delivered.Consumer != uint64(size) ||
		info.AckFloor.Stream != uint64(b.first+size) || info.NumAckPending != 0 {
		return fmt.Errorf("after %d of %d confirmations, the consumer is %+v", b.confirmed.Load(), size, info)
	}
	return c.stream.DeleteConsumer(context.Background(), subject, queueName)
}

// A natsLibraryClient works as the library's manual says: Consume, and DoubleAck for each record.
type natsLibraryClient struct{ *natsClient }

func (c natsLibraryClient) work(b *backlog, _, batch int) error {
	consumer, err := c.stream.Consumer(context.Background(), subject, queueName)
	if err != nil {
		return err
	}
	consuming, err := consumer.Consume(func(m jetstream.Msg) {
		handle(b, m.Data())
		check(m.DoubleAck(context.Background()))
		b.confirm(1)
	}, jetstream.PullMaxMessages(batch))
	if err != nil {
		return err
	}
	<-b.unfinished.Done()
	consuming.Stop()
	return nil
}
