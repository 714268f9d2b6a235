package main

import (
	"context"

	"github.com/valkey-io/valkey-go"
)

// The library pipelines concurrent calls by itself. A lone call, whose context cannot end, writes and
// reads the socket from the caller's own goroutine.
type valkeyClient struct {
	client valkey.Client
	body   string
}

func connectValkey(to target) (client, error) {
	options := valkey.ClientOption{
		InitAddress:       []string{to.address},
		TLSConfig:         to.tls,
		ForceSingleClient: true,
		DisableCache:      true,
		PipelineMultiplex: -1, // One connection.
	}
	if to.lone {
		// The defaults, of over 1 MiB a connection, are for deep pipelines.
		options.ReadBufferEachConn, options.WriteBufferEachConn, options.RingScaleEachConn = 4096, 4096, 2
	}
	c, err := valkey.NewClient(options)
	return &valkeyClient{c, string(to.body)}, err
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
	return c.doAll(commands)
}

func (c *valkeyClient) doAll(commands []valkey.Completed) error {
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
