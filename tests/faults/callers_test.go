package faults

import (
	"context"
	"errors"
	"io"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"

	"firmlog.dev/firmlog"
	pb "firmlog.dev/firmlog/firmlogpb"
)

// A caller is one way to reach the group. Its errors are all *firmlog.Error.
type caller interface {
	// append returns the last record's LSN.
	append(ctx context.Context, log string, records []string, expected uint64) (uint64, error)
	// read returns the log's next LSN, and at least `count` records before it if it has them.
	read(ctx context.Context, log string, count uint64) ([]string, uint64, error)
}

// A library caller uses the Go client, which follows the leader and retries
// under its own identity, and under a producer too if `producer` names one.
type library struct {
	client   *firmlog.Client
	producer string
	writer   *firmlog.Writer
	writesTo string
}

func (l *library) append(ctx context.Context, log string, records []string, expected uint64) (uint64, error) {
	batch := firmlog.Batch{ExpectedNextLSN: expected}
	for _, record := range records {
		batch.Records = append(batch.Records, firmlog.Record{Body: []byte(record)})
	}
	if l.producer == "" {
		result, err := l.client.Log(log).AppendBatch(ctx, batch)
		return result.LastLSN, err
	}
	if l.writer == nil || l.writesTo != log || l.writer.Progress().Err != nil {
		writer, err := l.client.Log(log).NewWriter(ctx, firmlog.WriterOptions{Producer: l.producer})
		if failure, failed := errors.AsType[*firmlog.Error](err); failed {
			return 0, &firmlog.Error{Reason: failure.Reason, Outcome: firmlog.ErrNotWritten, Message: failure.Message}
		}
		l.writer, l.writesTo = writer, log
	}
	result, err := l.writer.AppendBatch(ctx, batch)
	return result.LastLSN, err
}

func (l *library) read(ctx context.Context, log string, count uint64) (records []string, next uint64, err error) {
	if count == 0 {
		info, err := l.client.Log(log).Describe(ctx)
		return nil, info.NextLSN, err
	}
	for batch, err := range l.client.Log(log).ReadBatches(ctx, firmlog.ReadOptions{Start: firmlog.Last(count)}) {
		if err != nil {
			return nil, 0, err
		}
		for _, record := range batch.Records {
			records = append(records, string(record.Body))
		}
		next = batch.NextLSN
	}
	return records, next, nil
}

// A pinned caller asks one member, once. Unlike the library it stays with a
// deposed leader, which is where a wrong answer would come from.
type pinned struct {
	endpoint   string
	allowStale bool
	connection *grpc.ClientConn
}

func (p *pinned) service() pb.LogServiceClient {
	if p.connection == nil {
		const delay = 100 * time.Millisecond
		var err error
		p.connection, err = grpc.NewClient("passthrough:///"+p.endpoint, grpc.WithNoProxy(), grpc.WithDisableRetry(),
			grpc.WithTransportCredentials(insecure.NewCredentials()),
			grpc.WithConnectParams(grpc.ConnectParams{
				Backoff: backoff.Config{BaseDelay: delay, Multiplier: 1, MaxDelay: delay}, MinConnectTimeout: time.Second}))
		if err != nil {
			panic(err)
		}
	}
	return pb.NewLogServiceClient(p.connection)
}

func (p *pinned) close() {
	if p.connection != nil {
		p.connection.Close()
		p.connection = nil
	}
}

func (p *pinned) failure(err error) error {
	s := status.Convert(err)
	for _, detail := range s.Details() {
		if e, ok := detail.(*pb.Error); ok {
			return &firmlog.Error{Reason: firmlog.Reason(e.Reason), Outcome: firmlog.Outcome(e.Outcome), Message: e.Message, Actual: e.Actual}
		}
	}
	if s.Code() == codes.DeadlineExceeded {
		p.close() // A new connection is quicker than TCP's retries.
	}
	return &firmlog.Error{Reason: firmlog.ErrUnavailable, Outcome: firmlog.ErrOutcomeUnknown, Message: s.Message()}
}

func (p *pinned) append(ctx context.Context, log string, records []string, expected uint64) (uint64, error) {
	request := &pb.AppendRequest{Log: log, ExpectedNextLsn: expected}
	for _, record := range records {
		request.Records = append(request.Records, &pb.Record{Body: []byte(record)})
	}
	response, err := p.service().Append(ctx, request, grpc.WaitForReady(true))
	if err != nil {
		return 0, p.failure(err)
	}
	return response.LastLsn, nil
}

func (p *pinned) read(ctx context.Context, log string, count uint64) (records []string, next uint64, err error) {
	if count == 0 && !p.allowStale {
		response, err := p.service().DescribeLog(ctx, &pb.DescribeLogRequest{Log: log})
		if err != nil {
			return nil, 0, p.failure(err)
		}
		return nil, response.Log.NextLsn, nil
	}
	stored, next, err := p.readRecords(ctx, &pb.ReadRequest{Log: log, Start: &pb.ReadRequest_Last{Last: count}})
	return bodies(stored), next, err
}

func (p *pinned) readRecords(ctx context.Context, request *pb.ReadRequest) (records []*pb.Record, next uint64, err error) {
	request.AllowStale = p.allowStale
	stream, err := p.service().Read(ctx, request)
	for err == nil {
		var response *pb.ReadResponse
		if response, err = stream.Recv(); err == nil {
			records, next = append(records, response.Records...), response.NextLsn
		}
	}
	if err != io.EOF {
		return nil, 0, p.failure(err)
	}
	return records, next, nil
}

func bodies(records []*pb.Record) (bodies []string) {
	for _, record := range records {
		bodies = append(bodies, string(record.Body))
	}
	return bodies
}
