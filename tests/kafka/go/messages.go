package main

import (
	"bytes"
	"encoding/json"
	"fmt"

	"github.com/twmb/franz-go/pkg/kmsg"
)

func encodeRequest(api, version int16, fields []byte) (object, error) {
	request := kmsg.RequestForKey(api)
	decoder := json.NewDecoder(bytes.NewReader(fields))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(request); err != nil {
		return nil, err
	}
	request.SetVersion(version)
	return object{"body": request.AppendTo([]byte{}), "flexible": request.IsFlexible()}, nil
}

// decodeResponse encodes the response again, since kmsg overlooks spare bytes and misplaced nulls.
func decodeResponse(api, version int16, body []byte) (object, error) {
	response := kmsg.ResponseForKey(api)
	response.SetVersion(version)
	if err := response.ReadFrom(body); err != nil {
		return nil, fmt.Errorf("%s %d: %w: %.300x", kmsg.NameForKey(api), version, err, body)
	}
	if again := response.AppendTo(nil); !bytes.Equal(again, body) {
		return nil, fmt.Errorf("%s %d: %.300x should be %.300x", kmsg.NameForKey(api), version, body, again)
	}
	fields, err := json.Marshal(response)
	return object{"fields": string(fields)}, err
}
