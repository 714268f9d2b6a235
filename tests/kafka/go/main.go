// Drives franz-go, as tests/kafka/clients.py describes, and lends its message tables to wire.py.
package main

import (
	"encoding/json"
	"io"
	"log"
	"os"
)

type object = map[string]any

type command struct {
	Op         string
	Settings   settings
	Topic      string
	Partitions int32
	Records    []record
	Time       int64

	API, Version int16
	Fields       json.RawMessage
	Body         []byte
}

func main() {
	input, output := json.NewDecoder(os.Stdin), json.NewEncoder(os.Stdout)
	franz := new(driver)
	for {
		var next command
		if err := input.Decode(&next); err == io.EOF {
			return
		} else if err != nil {
			log.Fatal(err)
		}
		result, err := run(franz, next)
		answer := object{"ok": result}
		if err != nil {
			answer = object{"error": object{"message": err.Error()}}
		}
		if err := output.Encode(answer); err != nil {
			log.Fatal(err)
		}
	}
}

func run(franz *driver, next command) (object, error) {
	switch next.Op {
	case "encode":
		return encodeRequest(next.API, next.Version, next.Fields)
	case "decode":
		return decodeResponse(next.API, next.Version, next.Body)
	default:
		return franz.run(next)
	}
}
