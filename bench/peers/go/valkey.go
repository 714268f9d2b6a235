package main

import (
	"context"

	"github.com/valkey-io/valkey-go"
)

// The library pipelines concurrent calls by itself.
type valkeyClient struct {
	client valkey.Client
	body   string
}

func connectValkey(address string, body []byte) (client, error) {
	c, err := valkey.NewClient(valkey.ClientOption{
		InitAddress:       []string{address},
		ForceSingleClient: true,
		DisableCache:      true,
		PipelineMultiplex: -1, // One connection.
	})
	return &valkeyClient{c, string(body)}, err
}

func (c *valkeyClient) command() valkey.Completed {
	return c.client.B().Xadd().Key("bench").Id("*").FieldValue().FieldValue("d", c.body).Build()
}

func (c *valkeyClient) append(n int) error {
	if n == 1 {
		return c.client.Do(context.Background(), c.command()).Error()
	}
	commands := make([]valkey.Completed, n)
	for i := range commands {
		commands[i] = c.command()
	}
	for _, answer := range c.client.DoMulti(context.Background(), commands...) {
		if err := answer.Error(); err != nil {
			return err
		}
	}
	return nil
}

func (c *valkeyClient) moveCursor(name string) error {
	set := c.client.B().Hset().Key("cursors").FieldValue().FieldValue(name, "1").Build()
	return c.client.Do(context.Background(), set).Error()
}

func (c *valkeyClient) close() { c.client.Close() }
