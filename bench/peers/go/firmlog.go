package main

import (
	"context"
	"errors"

	"firmlog.dev/firmlog"
)

// The library merges concurrent calls by itself.
type firmlogClient struct {
	client *firmlog.Client
	log    firmlog.Log
	body   []byte
}

func connectFirmlog(address string, body []byte) (client, error) {
	c, err := firmlog.Connect(context.Background(), address, nil)
	if err != nil {
		return nil, err
	}
	return &firmlogClient{c, c.Log("bench"), body}, nil
}

func (c *firmlogClient) append(n int) error {
	if n != 1 {
		return errors.New("this load has one append in flight for each writer")
	}
	_, err := c.log.Append(context.Background(), c.body)
	return err
}

func (c *firmlogClient) moveCursor(name string) error {
	_, err := c.log.SetCursor(context.Background(), name, firmlog.CursorUpdate{NextLSN: 1})
	return err
}

func (c *firmlogClient) close() { check(c.client.Close()) }
