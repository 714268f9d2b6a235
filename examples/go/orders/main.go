// Orders is an order system of two queues. Each order is paid once and shipped
// once, however its workers or the daemon crash, and a customer's orders are paid in turn.
//
//	orders --billing--> payments --shipping--> shipments
//	          \--> orders.dead
//
//	go run ./orders setup
//	go run ./orders place 100
//	go run ./orders bill --until-empty   # Run as many of these two as you like.
//	go run ./orders ship --until-empty
//
// The daemon is $FIRMLOG_SERVER, else 127.0.0.1:7420.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"math/rand/v2"
	"os"
	"os/signal"
	"slices"
	"strconv"
	"syscall"

	"firmlog.dev/firmlog"
)

var errUsage = errors.New("usage: orders setup | place N | bill [--until-empty] | ship [--until-empty]")

// An order is also its payment and, without the cents, its shipment.
type order struct {
	Order    string `json:"order"`
	Customer string `json:"customer"`
	Cents    int64  `json:"cents,omitempty"`
}

func (o order) record() firmlog.Record {
	body, _ := json.Marshal(o)
	return firmlog.Record{Key: []byte(o.Customer), Body: body}
}

func setup(ctx context.Context, client *firmlog.Client) error {
	for _, name := range []string{"orders", "orders.dead", "payments", "shipments"} {
		if _, err := client.Log(name).Create(ctx, firmlog.Settings{}); err != nil && !errors.Is(err, firmlog.ErrLogExists) {
			return err
		}
	}
	for _, queue := range []struct {
		log, name string
		settings  firmlog.QueueSettings
	}{
		{"orders", "billing", firmlog.QueueSettings{OrderByKey: true, MaxAttempts: 3, DeadLetterLog: "orders.dead"}},
		{"payments", "shipping", firmlog.QueueSettings{}},
	} {
		_, err := client.Log(queue.log).CreateQueue(ctx, queue.name, firmlog.QueueOptions{QueueSettings: queue.settings})
		if err != nil && !errors.Is(err, firmlog.ErrQueueExists) {
			return err
		}
	}
	return nil
}

func place(ctx context.Context, client *firmlog.Client, count uint64) error {
	orders := client.Log("orders")
	info, err := orders.Describe(ctx)
	if err != nil {
		return err
	}
	for i := range count {
		o := order{fmt.Sprint("o-", info.NextLSN+i), fmt.Sprint("c-", rand.N(10)), 100 + rand.N[int64](9900)}
		// The condition keeps the numbers unique if two of these run at once.
		if _, err := orders.AppendBatch(ctx, firmlog.Batch{Records: []firmlog.Record{o.record()}, ExpectedNextLSN: info.NextLSN + i}); err != nil {
			return err
		}
	}
	return nil
}

// parse rejects what no retry would mend.
func parse(body []byte) (o order, err error) {
	switch err := json.Unmarshal(body, &o); {
	case err != nil || o.Order == "" || o.Customer == "":
		return o, firmlog.Reject(errors.New("the order is malformed"))
	case o.Cents <= 0:
		return o, firmlog.Reject(errors.New("the order's cents are not positive"))
	}
	return o, nil
}

// The payment is appended in the same step that finishes the order.
func bill(_ context.Context, d firmlog.Delivery) ([]firmlog.Output, error) {
	o, err := parse(d.Body)
	if err != nil {
		return nil, err
	}
	return []firmlog.Output{{Log: "payments", Record: o.record()}}, nil
}

func ship(_ context.Context, d firmlog.Delivery) ([]firmlog.Output, error) {
	o, err := parse(d.Body)
	if err != nil {
		return nil, err
	}
	return []firmlog.Output{{Log: "shipments", Record: order{Order: o.Order, Customer: o.Customer}.record()}}, nil
}

func run(ctx context.Context, client *firmlog.Client, command string, arguments []string) error {
	options := firmlog.WorkOptions{Concurrency: 8, UntilEmpty: slices.Equal(arguments, []string{"--until-empty"})}
	switch {
	case command == "place" && len(arguments) == 1:
		if count, err := strconv.ParseUint(arguments[0], 10, 64); err == nil {
			return place(ctx, client, count)
		}
	case command == "setup" && len(arguments) == 0:
		return setup(ctx, client)
	case command == "bill" && (len(arguments) == 0 || options.UntilEmpty):
		return client.Log("orders").Work(ctx, "billing", options, bill)
	case command == "ship" && (len(arguments) == 0 || options.UntilEmpty):
		return client.Log("payments").Work(ctx, "shipping", options, ship)
	}
	return errUsage
}

func main() {
	if log.SetFlags(0); len(os.Args) < 2 {
		log.Fatal(errUsage)
	}
	// At either signal, a worker finishes the records that it has started.
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	client, err := firmlog.Connect(ctx, "", nil)
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()
	if err := run(ctx, client, os.Args[1], os.Args[2:]); err != nil && !errors.Is(err, context.Canceled) {
		log.Fatal(err)
	}
}
