package main

import (
	"context"
	"fmt"
	"strconv"

	"github.com/valkey-io/valkey-go"
)

// entryID gives the stream's first record an id above 1-0.
func entryID(number int) string { return "1-" + strconv.Itoa(number+1) }

func (c *valkeyClient) appendNumbered(first, n int) error {
	commands := make([]valkey.Completed, n)
	for i := range commands {
		body := string(numbered([]byte(c.body), first+i))
		commands[i] = c.client.B().Xadd().Key("bench").Id(entryID(first+i)).FieldValue().FieldValue("d", body).Build()
	}
	return c.doAll(commands)
}

func (c *valkeyClient) createQueue(first int) error {
	create := c.client.B().XgroupCreate().Key("bench").Group(queueName).Id(entryID(first - 1)).Build()
	return c.client.Do(context.Background(), create).Error()
}

// work pipelines each XACK with the next XREADGROUP, so that they share a round trip and a sync.
func (c *valkeyClient) work(b *backlog, worker, batch int) error {
	read := c.client.B().Xreadgroup().Group(queueName, strconv.Itoa(worker)).Count(int64(batch)).
		Streams().Key("bench").Id(">").Build().Pin()
	answer := c.client.Do(context.Background(), read)
	for ids := []string(nil); ; ids = ids[:0] {
		streams, err := answer.AsXReadSlices()
		if valkey.IsValkeyNil(err) {
			return nil
		} else if err != nil {
			return err
		}
		for _, entry := range streams["bench"] {
			handle(b, entry.FieldValues[0].Value)
			ids = append(ids, entry.ID)
		}
		acknowledge := c.client.B().Xack().Key("bench").Group(queueName).Id(ids...).Build()
		answers := c.client.DoMulti(context.Background(), acknowledge, read)
		acknowledged, err := answers[0].AsInt64()
		if err != nil {
			return err
		}
		b.confirm(int(acknowledged))
		answer = answers[1]
	}
}

// XACK counts only the entries that were pending, so the sum of its answers is the server's own count.
func (c *valkeyClient) checkAndDeleteQueue(b *backlog) error {
	if confirmed := b.confirmed.Load(); confirmed != int64(b.size()) {
		return fmt.Errorf("XACK confirmed %d of %d records", confirmed, b.size())
	}
	return c.client.Do(context.Background(), c.client.B().XgroupDestroy().Key("bench").Group(queueName).Build()).Error()
}
