// Stock is the driver of stock grpc-go. tests/interop/stock.py defines the protocol.
package main

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"log"
	"os"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	_ "google.golang.org/grpc/encoding/gzip"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func connect(target, authority string) *grpc.ClientConn {
	security := insecure.NewCredentials()
	if authority != "none" {
		security = must(credentials.NewClientTLSFromFile(authority, "logs.example"))
	}
	pings := keepalive.ClientParameters{Time: 10 * time.Second, Timeout: 4 * time.Second}
	return must(grpc.NewClient(target, grpc.WithTransportCredentials(security), grpc.WithKeepaliveParams(pings)))
}

func prepare(millis, compression string) (context.Context, context.CancelFunc, []grpc.CallOption) {
	ctx, cancel := context.WithTimeout(context.Background(), must(time.ParseDuration(millis+"ms")))
	if compression == "none" {
		return ctx, cancel, nil
	}
	return ctx, cancel, []grpc.CallOption{grpc.UseCompressor(compression)}
}

// Any message passes through an Empty, as its unknown fields.
func request() *emptypb.Empty {
	message := new(emptypb.Empty)
	message.ProtoReflect().SetUnknown(must(os.ReadFile("in")))
	return message
}

func report(response *emptypb.Empty, err error) any {
	if err == io.EOF {
		return 0
	}
	if err == nil {
		check(os.WriteFile("out", response.ProtoReflect().GetUnknown(), 0o600))
		return "message"
	}
	failure := status.Convert(err).Proto()
	check(os.WriteFile("out", []byte(failure.Message), 0o600))
	check(os.WriteFile("details", must(proto.Marshal(failure)), 0o600))
	return failure.Code
}

func main() {
	var conn *grpc.ClientConn
	var stream grpc.ClientStream
	var cancelStream context.CancelFunc
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		var answer any = "done"
		response := new(emptypb.Empty)
		switch words := strings.Fields(lines.Text()); words[0] {
		case "connect":
			if conn != nil {
				conn.Close()
			}
			conn = connect(words[1], words[2])
		case "call":
			ctx, cancel, options := prepare(words[2], words[3])
			answer = report(response, conn.Invoke(ctx, words[1], request(), response, options...))
			cancel()
		case "open":
			ctx, cancel, options := prepare(words[2], words[3])
			both := &grpc.StreamDesc{ClientStreams: true, ServerStreams: true}
			stream, cancelStream = must(conn.NewStream(ctx, both, words[1], options...)), cancel
		case "send":
			_ = stream.SendMsg(request()) // The next RecvMsg has the failure.
		case "finish":
			check(stream.CloseSend())
		case "cancel":
			cancelStream()
		case "next":
			answer = report(response, stream.RecvMsg(response))
		}
		fmt.Println(answer)
	}
}
