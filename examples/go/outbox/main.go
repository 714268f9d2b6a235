// Outbox relays the rows of an SQL table to a log, each exactly once, however
// the relay or the daemon crashes.
//
//	firmlog create orders
//	go run ./outbox -db shop.db -log orders
//
// A service inserts an event in the same transaction as the change that it
// describes:
//
//	INSERT INTO outbox (key, body) VALUES ('order-7', 'paid');
package main

import (
	"context"
	"database/sql"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"time"

	"firmlog.dev/firmlog"
	_ "github.com/mattn/go-sqlite3"
)

// The checks keep out a row that no log would take, which would block the rest.
const schema = `CREATE TABLE IF NOT EXISTS outbox (
	id   INTEGER PRIMARY KEY,
	key  BLOB NOT NULL CHECK (length(CAST(key AS BLOB)) <= 256),
	body BLOB NOT NULL CHECK (length(CAST(body AS BLOB)) <= 1000000),
	seq  INTEGER UNIQUE -- The record's number for the producer, once it has one.
)`

// Row ids will not do as numbers: they have gaps, and can commit out of order.
const number = `UPDATE outbox SET seq = fresh.seq FROM (
	SELECT id, (SELECT coalesce(max(seq), 0) FROM outbox) + row_number() OVER (ORDER BY id) AS seq
	FROM (SELECT id FROM outbox WHERE seq IS NULL ORDER BY id LIMIT 1000)
) AS fresh WHERE outbox.id = fresh.id`

func main() {
	server := flag.String("server", "", "the daemon's address (default $FIRMLOG_SERVER, else 127.0.0.1:7420)")
	path := flag.String("db", "shop.db", "the SQLite database")
	name := flag.String("log", "orders", "the log, which must exist")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()

	db, err := open(*path)
	if err != nil {
		log.Fatal(err)
	}
	client, err := firmlog.Connect(ctx, *server, nil)
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()
	if err := relay(ctx, db, client.Log(*name)); ctx.Err() == nil {
		log.Fatal(err)
	}
}

func open(path string) (*sql.DB, error) {
	// A row's number must survive whatever its record does.
	db, err := sql.Open("sqlite3", path+"?_journal_mode=WAL&_synchronous=FULL")
	if err == nil {
		_, err = db.Exec(schema)
	}
	return db, err
}

// relay runs until it fails, or until a newer relay takes over.
func relay(ctx context.Context, db *sql.DB, events firmlog.Log) error {
	// Once no earlier relay can commit, the producer says where to resume.
	fence, err := events.Fence(ctx)
	if err != nil {
		return err
	}
	writer, err := events.NewWriter(ctx, firmlog.WriterOptions{Producer: "outbox", FenceToken: fence.FenceToken})
	if err != nil {
		return err
	}
	next := writer.Start().NextSequence
	var numbered uint64
	if err := db.QueryRowContext(ctx, `SELECT coalesce(max(seq), 0) FROM outbox`).Scan(&numbered); err != nil {
		return err
	}
	if next-1 > numbered {
		return fmt.Errorf("the log has %d rows, but this database has sent only %d", next-1, numbered)
	}
	for {
		sent, err := send(ctx, db, writer, next)
		if err != nil {
			return err
		}
		if next += sent; sent == 0 {
			time.Sleep(20 * time.Millisecond)
		}
	}
}

// send appends some of the rows from number next on, and returns how many.
func send(ctx context.Context, db *sql.DB, writer *firmlog.Writer, next uint64) (sent uint64, err error) {
	// The last row that was sent stays, for the numbering to go on from.
	if _, err := db.ExecContext(ctx, `DELETE FROM outbox WHERE seq < ? - 1;`+number, next); err != nil {
		return 0, err
	}
	rows, err := db.QueryContext(ctx, `SELECT seq, key, body FROM outbox WHERE seq >= ? ORDER BY seq`, next)
	if err != nil {
		return 0, err
	}
	defer rows.Close()
	for ; rows.Next(); sent++ {
		var seq uint64
		var record firmlog.Record
		if err := rows.Scan(&seq, &record.Key, &record.Body); err != nil {
			return 0, err
		}
		if seq != next+sent {
			return 0, fmt.Errorf("row %d is gone: a newer relay has taken over, or this is another log", next+sent)
		}
		writer.AppendBatchAsync(ctx, firmlog.Batch{Records: []firmlog.Record{record}})
	}
	if err := rows.Err(); err != nil {
		return 0, err
	}
	return sent, writer.Flush(ctx)
}
