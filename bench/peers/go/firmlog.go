package main

import (
	"context"

	"firmlog.dev/firmlog"
)

// The library merges concurrent calls by itself.
type firmlogClient struct {
	client *firmlog.Client
	log    firmlog.Log
	body   []byte
}

func connectFirmlog(to target) (client, error) {
	c, err := firmlog.Connect(context.Background(), to.address, &firmlog.Options{TLS: to.tls})
	if err != nil {
		return nil, err
	}
	return &firmlogClient{c, c.Log("bench"), to.body}, nil
}

func (c *firmlogClient) append(n int) error {
	if n == 1 {
		_, err := c.log.Append(context.Background(), c.body)
		return err
	}
	answers := make([]firmlog.Pending, n)
	for i := range answers {
		answers[i] = c.log.AppendAsync(context.Background(), c.body)
	}
	for _, answer := range answers {
		if _, err := answer.Wait(context.Background()); err != nil {
			return err
		}
	}
	return nil
}

func (c *firmlogClient) moveCursor(name string) error {
	_, err := c.log.SetCursor(context.Background(), name, firmlog.CursorUpdate{NextLSN: 1})
	return err
}

func (c *firmlogClient) close() { check(c.client.Close()) }
