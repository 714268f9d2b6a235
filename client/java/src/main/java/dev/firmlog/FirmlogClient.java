package dev.firmlog;

import com.google.protobuf.ByteString;
import dev.firmlog.Connector.Effect;
import dev.firmlog.v1.Commit;
import dev.firmlog.v1.CreateLogRequest;
import dev.firmlog.v1.CreateQueueRequest;
import dev.firmlog.v1.Cursor;
import dev.firmlog.v1.DeleteCursorRequest;
import dev.firmlog.v1.DeleteLogRequest;
import dev.firmlog.v1.DeleteProducerRequest;
import dev.firmlog.v1.DeleteQueueRequest;
import dev.firmlog.v1.DescribeLogRequest;
import dev.firmlog.v1.DescribeQueueRequest;
import dev.firmlog.v1.FenceRequest;
import dev.firmlog.v1.FenceResponse;
import dev.firmlog.v1.GetCursorRequest;
import dev.firmlog.v1.GetInfoRequest;
import dev.firmlog.v1.GetInfoResponse;
import dev.firmlog.v1.GetLatestRequest;
import dev.firmlog.v1.GetLatestResponse;
import dev.firmlog.v1.GetProducerRequest;
import dev.firmlog.v1.GetProducerResponse;
import dev.firmlog.v1.ListCursorsRequest;
import dev.firmlog.v1.ListLogsRequest;
import dev.firmlog.v1.ListLogsResponse;
import dev.firmlog.v1.ListPendingRequest;
import dev.firmlog.v1.ListPendingResponse;
import dev.firmlog.v1.ListQueuesRequest;
import dev.firmlog.v1.Log;
import dev.firmlog.v1.LogServiceGrpc.LogServiceBlockingStub;
import dev.firmlog.v1.LogSettings;
import dev.firmlog.v1.PendingRecord;
import dev.firmlog.v1.Queue;
import dev.firmlog.v1.QueueSettings;
import dev.firmlog.v1.ReadRequest;
import dev.firmlog.v1.Record;
import dev.firmlog.v1.RedriveRequest;
import dev.firmlog.v1.RedriveResponse;
import dev.firmlog.v1.SetCursorRequest;
import dev.firmlog.v1.TrimRequest;
import dev.firmlog.v1.TrimResponse;
import dev.firmlog.v1.UpdateLogRequest;
import dev.firmlog.v1.UpdateQueueRequest;
import dev.firmlog.v1.Worker;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Objects;
import java.util.concurrent.CompletableFuture;
import java.util.function.Function;

/**
 * A connection to a firmlog daemon. Thread-safe, and meant to be shared.
 *
 * <pre>{@code
 * try (FirmlogClient client = FirmlogClient.connect("127.0.0.1:7420")) {
 *   long lsn = client.append("orders", "hello".getBytes(UTF_8)).lastLsn();
 * }
 * }</pre>
 *
 * <p>Each call has a short form, and one that takes its request message, which documents it. Every
 * failure is a {@link FirmlogException}.
 *
 * <p>Futures complete on one thread of the client's, or on one that waits for them. A callback may
 * use the client, and may wait for a future that the client returned, but not for a stage derived
 * from one. A slow callback delays later futures, and in the end fills the buffer.
 *
 * <p>Interrupting a thread fails its call as {@code REASON_CANCELLED}, and leaves the flag set.
 * That, or cancelling a future, withdraws an append that has been neither sent nor merged with one
 * that is still wanted. The outcome of any other is unknown. Either way it stops its writer.
 */
public final class FirmlogClient implements AutoCloseable {
  private final Connector connector;
  private final Pipeline pipeline;
  private final ClientOptions.Values settings;
  private final long timeout;

  private FirmlogClient(
      Connector connector, Pipeline pipeline, ClientOptions.Values settings, long timeout) {
    this.connector = connector;
    this.pipeline = pipeline;
    this.settings = settings;
    this.timeout = timeout;
  }

  /** Connects to $FIRMLOG_SERVER, else to 127.0.0.1:7420. */
  public static FirmlogClient connect() {
    return connect("");
  }

  /** Connects to HOST:PORT, unix:PATH, ring:PATH or one of a comma-separated list of them. */
  public static FirmlogClient connect(String address) {
    return connect(address, ClientOptions.DEFAULT);
  }

  public static FirmlogClient connect(String address, ClientOptions options) {
    ClientOptions.Values values = options.values;
    Connector connector = new Connector(address, values);
    try {
      Pipeline pipeline = new Pipeline(connector, connector.start(), values);
      return new FirmlogClient(connector, pipeline, values, values.timeout);
    } catch (RuntimeException e) {
      connector.close();
      throw e;
    }
  }

  /** The same client, with another time limit for each call. Closing either closes both. */
  public FirmlogClient withTimeout(Duration limit) {
    return new FirmlogClient(connector, pipeline, settings, Time.nanos(limit));
  }

  /** Returns once the record is durable. A failure affects this call alone. */
  public AppendResult append(String log, byte[] body) {
    return pipeline
        .append(pipeline.laneOf(log), () -> Packed.of(body), AppendOptions.NONE, timeout)
        .result();
  }

  /** Stores all of the records or none, and returns once they are durable. */
  public AppendResult append(String log, List<Record> records) {
    return append(log, records, AppendOptions.NONE);
  }

  public AppendResult append(String log, List<Record> records, AppendOptions options) {
    return pipeline
        .append(pipeline.laneOf(log), () -> Packed.of(records), options, timeout)
        .result();
  }

  /**
   * Copies the record. Waits only while the buffer is full. Use a writer where nothing may commit
   * after a failure.
   */
  public CompletableFuture<AppendResult> appendAsync(String log, byte[] body) {
    return pipeline.appendAsync(
        pipeline.laneOf(log), () -> Packed.of(body), AppendOptions.NONE, timeout);
  }

  public CompletableFuture<AppendResult> appendAsync(String log, List<Record> records) {
    return appendAsync(log, records, AppendOptions.NONE);
  }

  public CompletableFuture<AppendResult> appendAsync(
      String log, List<Record> records, AppendOptions options) {
    return pipeline.appendAsync(pipeline.laneOf(log), () -> Packed.of(records), options, timeout);
  }

  /**
   * Makes all of the appends and cursor moves or none, and returns once they are durable, with a
   * result for each append. It is ordered and retried as an append is.
   */
  public List<AppendResult> commit(Commit commit) {
    Lane ofNoLog = pipeline.laneOf("");
    AppendFuture call =
        pipeline.append(ofNoLog, () -> Packed.of(commit), AppendOptions.NONE, timeout);
    return call.batch.parts;
  }

  /** The writer's appends have the timeout of the client's options. */
  public LogWriter openWriter(String log) {
    return openWriter(log, WriterOptions.DEFAULT);
  }

  public LogWriter openWriter(String log, WriterOptions options) {
    boolean named = !options.producer().isEmpty();
    if (!named && options.sequence() != 0) {
      throw Errors.invalid("a sequence needs a producer");
    }
    long deadline = Time.in(timeout);
    DescribeLogRequest lookUp =
        DescribeLogRequest.newBuilder().setLog(log).setLogId(options.logId()).build();
    long id =
        connector.call(Effect.READS, deadline, stub -> stub.describeLog(lookUp)).getLog().getId();
    GetProducerResponse start = GetProducerResponse.newBuilder().setNextSequence(1).build();
    if (named) {
      GetProducerRequest request =
          GetProducerRequest.newBuilder()
              .setLog(log)
              .setLogId(id)
              .setProducer(options.producer())
              .build();
      start = connector.call(Effect.READS, deadline, stub -> stub.getProducer(request));
    }
    long sequence = options.sequence() != 0 ? options.sequence() : start.getNextSequence();
    Lane lane = new Lane(log, id, options, sequence);
    return new LogWriter(pipeline, lane, start, settings.timeout);
  }

  /**
   * Waits until the futures of all appends so far are complete, those of writers included. Throws
   * the first failure of an asynchronous append since the last flush, so that none goes unseen.
   */
  public void flush() {
    pipeline.flush(null, Time.NEVER);
  }

  /**
   * Refuses new appends, flushes, and cancels readers, workers and other calls. Throws as flush
   * does.
   */
  @Override
  public void close() {
    pipeline.close(Time.NEVER);
  }

  /** Closes. Appends still unanswered after {@code wait} fail as {@code REASON_CANCELLED}. */
  public void close(Duration wait) {
    pipeline.close(Time.in(Time.nanos(wait)));
  }

  /** Reads to the log's present end, from an LSN or, if that is 0, from the oldest record. */
  public LogReader read(String log, long fromLsn) {
    return read(ReadRequest.newBuilder().setLog(log).setFromLsn(fromLsn).build());
  }

  /** Reads, and then waits for new records until the reader is closed. */
  public LogReader follow(String log, long fromLsn) {
    return read(ReadRequest.newBuilder().setLog(log).setFromLsn(fromLsn).setFollow(true).build());
  }

  /** Reads as the request says. To search, give it {@link Filters}, or reverse it. */
  public LogReader read(ReadRequest request) {
    return new LogReader(connector, request, timeout);
  }

  /**
   * Gives {@code handler} each record from the cursor on, or from the oldest if there is no such
   * cursor, and commits what it returns together with the cursor. It waits out outages, and for new
   * records.
   *
   * <p>It ends by throwing: what the handler threw, {@code REASON_CANCELLED} if the thread is
   * interrupted, or {@code REASON_CONFLICT} if another copy has moved the cursor. In the first two
   * cases it first commits what was handled.
   */
  public <E extends Exception> void consume(String log, String cursor, RecordHandler<E> handler)
      throws E {
    new CursorConsumer(this, log, cursor, true).run(handler);
  }

  /** Consumes to the log's present end, and returns once that is committed. */
  public <E extends Exception> void consumeUntilCaughtUp(
      String log, String cursor, RecordHandler<E> handler) throws E {
    new CursorConsumer(this, log, cursor, false).run(handler);
  }

  /**
   * Gives {@code handler} records that it shares with the queue's other workers, extends their
   * leases, and settles each together with what the handler returns. Once a daemon has answered, it
   * waits out outages.
   *
   * <p>Interrupt the calling thread to stop gracefully: running handlers finish, their records are
   * settled, and it returns with the flag set. It gives that up, and throws, if no daemon answers
   * for the timeout. A failure, or closing the client, interrupts the handlers and is thrown. It
   * always waits for them to end.
   */
  public void work(String log, String queue, JobHandler handler) {
    work(log, queue, handler, WorkOptions.DEFAULT);
  }

  public void work(String log, String queue, JobHandler handler, WorkOptions options) {
    Objects.requireNonNull(handler, "handler");
    Worker.Builder worker = Worker.newBuilder().setLog(log).setQueue(queue);
    new QueueWorker(connector, timeout, worker, handler, options).run();
  }

  public GetLatestResponse getLatest(String log, ByteString key) {
    return getLatest(GetLatestRequest.newBuilder().setLog(log).setKey(key).build());
  }

  public GetLatestResponse getLatest(GetLatestRequest request) {
    return query(stub -> stub.getLatest(request));
  }

  public GetInfoResponse getInfo() {
    return query(stub -> stub.getInfo(GetInfoRequest.getDefaultInstance()));
  }

  public Log createLog(String log) {
    return createLog(log, LogSettings.getDefaultInstance());
  }

  public Log createLog(String log, LogSettings settings) {
    return createLog(CreateLogRequest.newBuilder().setLog(log).setSettings(settings).build());
  }

  public Log createLog(CreateLogRequest request) {
    return change(stub -> stub.createLog(request)).getLog();
  }

  public Log updateLog(UpdateLogRequest request) {
    return change(stub -> stub.updateLog(request)).getLog();
  }

  public void deleteLog(String log) {
    deleteLog(DeleteLogRequest.newBuilder().setLog(log).build());
  }

  public void deleteLog(DeleteLogRequest request) {
    change(stub -> stub.deleteLog(request));
  }

  public Log describeLog(String log) {
    return describeLog(DescribeLogRequest.newBuilder().setLog(log).build());
  }

  public Log describeLog(DescribeLogRequest request) {
    return query(stub -> stub.describeLog(request)).getLog();
  }

  /** The logs whose names start with {@code prefix}, from all pages. */
  public List<Log> listLogs(String prefix) {
    List<Log> logs = new ArrayList<>();
    ListLogsRequest.Builder request = ListLogsRequest.newBuilder().setPrefix(prefix);
    do {
      ListLogsResponse page = listLogs(request.build());
      logs.addAll(page.getLogsList());
      request.setPageToken(page.getNextPageToken());
    } while (!request.getPageToken().isEmpty());
    return logs;
  }

  public ListLogsResponse listLogs(ListLogsRequest request) {
    return query(stub -> stub.listLogs(request));
  }

  public FenceResponse fence(String log) {
    return fence(FenceRequest.newBuilder().setLog(log).build());
  }

  public FenceResponse fence(FenceRequest request) {
    return change(stub -> stub.fence(request));
  }

  public TrimResponse trim(String log, long beforeLsn) {
    return trim(TrimRequest.newBuilder().setLog(log).setBeforeLsn(beforeLsn).build());
  }

  public TrimResponse trim(TrimRequest request) {
    return change(stub -> stub.trim(request));
  }

  public GetProducerResponse getProducer(String log, String producer) {
    return getProducer(GetProducerRequest.newBuilder().setLog(log).setProducer(producer).build());
  }

  public GetProducerResponse getProducer(GetProducerRequest request) {
    return query(stub -> stub.getProducer(request));
  }

  public void deleteProducer(String log, String producer) {
    deleteProducer(DeleteProducerRequest.newBuilder().setLog(log).setProducer(producer).build());
  }

  public void deleteProducer(DeleteProducerRequest request) {
    change(stub -> stub.deleteProducer(request));
  }

  public Cursor setCursor(String log, String cursor, long nextLsn) {
    return setCursor(
        SetCursorRequest.newBuilder().setLog(log).setCursor(cursor).setNextLsn(nextLsn).build());
  }

  public Cursor setCursor(SetCursorRequest request) {
    return change(stub -> stub.setCursor(request)).getCursor();
  }

  public Cursor getCursor(String log, String cursor) {
    return getCursor(GetCursorRequest.newBuilder().setLog(log).setCursor(cursor).build());
  }

  public Cursor getCursor(GetCursorRequest request) {
    return query(stub -> stub.getCursor(request)).getCursor();
  }

  public void deleteCursor(String log, String cursor) {
    deleteCursor(DeleteCursorRequest.newBuilder().setLog(log).setCursor(cursor).build());
  }

  public void deleteCursor(DeleteCursorRequest request) {
    change(stub -> stub.deleteCursor(request));
  }

  public List<Cursor> listCursors(String log) {
    return listCursors(ListCursorsRequest.newBuilder().setLog(log).build());
  }

  public List<Cursor> listCursors(ListCursorsRequest request) {
    return query(stub -> stub.listCursors(request)).getCursorsList();
  }

  public Queue createQueue(String log, String queue) {
    return createQueue(log, queue, QueueSettings.getDefaultInstance());
  }

  public Queue createQueue(String log, String queue, QueueSettings settings) {
    return createQueue(
        CreateQueueRequest.newBuilder().setLog(log).setQueue(queue).setSettings(settings).build());
  }

  public Queue createQueue(CreateQueueRequest request) {
    return change(stub -> stub.createQueue(request)).getQueue();
  }

  /** Changes the settings that are present. */
  public Queue updateQueue(String log, String queue, QueueSettings changes) {
    return updateQueue(
        UpdateQueueRequest.newBuilder().setLog(log).setQueue(queue).setSettings(changes).build());
  }

  public Queue updateQueue(UpdateQueueRequest request) {
    return change(stub -> stub.updateQueue(request)).getQueue();
  }

  public void deleteQueue(String log, String queue) {
    deleteQueue(DeleteQueueRequest.newBuilder().setLog(log).setQueue(queue).build());
  }

  public void deleteQueue(DeleteQueueRequest request) {
    change(stub -> stub.deleteQueue(request));
  }

  public Queue describeQueue(String log, String queue) {
    return describeQueue(DescribeQueueRequest.newBuilder().setLog(log).setQueue(queue).build());
  }

  public Queue describeQueue(DescribeQueueRequest request) {
    return query(stub -> stub.describeQueue(request)).getQueue();
  }

  /** A log's queues or, if {@code log} is empty, those of every log. */
  public List<Queue> listQueues(String log) {
    return listQueues(ListQueuesRequest.newBuilder().setLog(log).build());
  }

  public List<Queue> listQueues(ListQueuesRequest request) {
    return query(stub -> stub.listQueues(request)).getQueuesList();
  }

  /** The records that were handed out and are not finished, from all pages. */
  public List<PendingRecord> listPending(String log, String queue) {
    List<PendingRecord> records = new ArrayList<>();
    ListPendingRequest.Builder request =
        ListPendingRequest.newBuilder().setLog(log).setQueue(queue);
    do {
      ListPendingResponse page = listPending(request.build());
      records.addAll(page.getRecordsList());
      request.setFromLsn(page.getNextLsn());
    } while (request.getFromLsn() != 0);
    return records;
  }

  public ListPendingResponse listPending(ListPendingRequest request) {
    return query(stub -> stub.listPending(request));
  }

  public RedriveResponse redrive(String log, String queue) {
    return redrive(RedriveRequest.newBuilder().setLog(log).setQueue(queue).build());
  }

  public RedriveResponse redrive(RedriveRequest request) {
    return change(stub -> stub.redrive(request));
  }

  private <T> T query(Function<LogServiceBlockingStub, T> method) {
    return connector.call(Effect.READS, Time.in(timeout), method);
  }

  private <T> T change(Function<LogServiceBlockingStub, T> method) {
    return connector.call(Effect.CHANGES, Time.in(timeout), method);
  }
}
