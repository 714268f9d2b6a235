package firmlog

import (
	"cmp"
	"context"

	pb "firmlog.dev/firmlog/firmlogpb"
)

// WriterOptions may be left zero.
type WriterOptions struct {
	// Producer is a name that outlasts the process. It may be empty.
	Producer string
	// Sequence is the named producer's number for the first record; 0 means its
	// next one. A writer that is given a number never merges appends, so that a
	// later run can repeat them exactly.
	Sequence uint64
	// FenceToken is the log's, if it was ever fenced.
	FenceToken uint64
}

// A Writer appends to one log in the order of its calls. After one fails for
// any reason, cancellation included, the writer is stopped: the rest fail as
// [ErrAborted], as does every later one, and no record commits unless all
// before it did.
//
// It is safe for concurrent use, and needs no closing.
type Writer struct {
	pipeline   *pipeline
	log        Log
	fenceToken uint64
	lane       *lane
	start      Producer
}

// Progress counts a writer's records. In the order that they were appended, the
// durable ones come first, then those whose outcome is unknown, then those not
// written.
type Progress struct {
	Durable    uint64
	Unknown    uint64
	NotWritten uint64
	// Pending records are not answered yet.
	Pending uint64
	// LastLSN is that of the last durable record; 0 if there is none.
	LastLSN uint64
	// Err is the failure that stopped the writer, if one has.
	Err error
}

// NewWriter returns a writer that is bound to the log as it is now: if that is
// deleted and created again, appends fail as [ErrLogReplaced].
func (l Log) NewWriter(ctx context.Context, options WriterOptions) (*Writer, error) {
	if options.Producer == "" && options.Sequence != 0 {
		return nil, refusal(ErrInvalidArgument, "a sequence needs a producer")
	}
	ctx, cancel := l.client.connector.limit(ctx)
	defer cancel()
	info, err := l.Describe(ctx)
	if err != nil {
		return nil, err
	}
	w := &Writer{pipeline: l.client.pipeline, log: l.WithID(info.ID), fenceToken: options.FenceToken}
	if options.Producer != "" {
		if w.start, err = w.log.Producer(ctx, options.Producer); err != nil {
			return nil, err
		}
	}
	w.lane = &lane{
		writer: true, producer: options.Producer,
		firstSequence: cmp.Or(options.Sequence, w.start.NextSequence), repeatable: options.Sequence != 0,
	}
	return w, nil
}

// Append stores one record and returns once it is durable.
func (w *Writer) Append(ctx context.Context, body []byte) (Result, error) {
	return w.AppendBatch(ctx, Batch{Records: []Record{{Body: body}}})
}

// AppendBatch is [Writer.Append] for a [Batch].
func (w *Writer) AppendBatch(ctx context.Context, batch Batch) (Result, error) {
	batch.FenceToken = cmp.Or(batch.FenceToken, w.fenceToken)
	a := w.pipeline.append(ctx, w.lane, &w.log, &call{Batch: batch})
	return a.result, a.failure.orNil()
}

// AppendAsync starts an append, as [Log.AppendAsync] does.
func (w *Writer) AppendAsync(ctx context.Context, body []byte) Pending {
	return w.AppendBatchAsync(ctx, Batch{Records: []Record{{Body: body}}})
}

// AppendBatchAsync is [Writer.AppendAsync] for a [Batch].
func (w *Writer) AppendBatchAsync(ctx context.Context, batch Batch) Pending {
	batch.FenceToken = cmp.Or(batch.FenceToken, w.fenceToken)
	return w.pipeline.appendAsync(ctx, w.lane, &w.log, batch)
}

// Flush waits for the answers to the writer's appends so far. It returns the
// failure that stopped the writer, if one has.
func (w *Writer) Flush(ctx context.Context) error {
	w.pipeline.mu.Lock()
	defer w.pipeline.mu.Unlock()
	if err := w.pipeline.awaitAll(ctx, w.lane); err != nil {
		return err
	}
	return w.lane.failure.orNil()
}

// Progress says what has become of the writer's records.
func (w *Writer) Progress() Progress {
	w.pipeline.mu.Lock()
	defer w.pipeline.mu.Unlock()
	progress := w.lane.progress
	progress.Pending = w.lane.records - progress.Durable - progress.Unknown - progress.NotWritten
	progress.Err = w.lane.failure.orNil()
	return progress
}

// LogID returns the id of the writer's log.
func (w *Writer) LogID() uint64 { return w.log.id }

// Start says where a named producer stood when the writer was made.
func (w *Writer) Start() Producer { return w.start }

// A Producer is a named writer's position. An unknown one is at sequence 1.
type Producer struct {
	// NextSequence is the number of its next record.
	NextSequence uint64
	// LastLSN is that of its last record; 0 if it has none.
	LastLSN uint64
	// Checksum is the CRC32C of all its records in packed form.
	Checksum uint32
}

// Producer returns where a producer should go on from.
func (l Log) Producer(ctx context.Context, name string) (Producer, error) {
	r, err := invokeOn(ctx, l, reads, pb.LogServiceClient.GetProducer,
		&pb.GetProducerRequest{Log: l.name, LogId: l.id, Producer: name})
	return Producer{r.GetNextSequence(), r.GetLastLsn(), r.GetChecksum()}, err.orNil()
}

// DeleteProducer forgets a producer, so that it starts again at sequence 1.
func (l Log) DeleteProducer(ctx context.Context, name string) error {
	_, err := invokeOn(ctx, l, changes, pb.LogServiceClient.DeleteProducer,
		&pb.DeleteProducerRequest{Log: l.name, LogId: l.id, Producer: name})
	return err.orNil()
}
