package dev.firmlog;

import dev.firmlog.v1.GetProducerResponse;
import dev.firmlog.v1.Record;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.CompletableFuture;

/**
 * Ordered appends to one log. They commit in the order of the calls, and none commits after one
 * that failed: the rest fail as {@code REASON_ABORTED}, as does every later one. Thread-safe.
 *
 * <p>{@link FirmlogClient} says how futures and cancellation behave.
 */
public final class LogWriter implements AutoCloseable {
  private final Pipeline pipeline;
  private final Lane lane;
  private final GetProducerResponse start;
  private final long timeout;

  LogWriter(Pipeline pipeline, Lane lane, GetProducerResponse start, long timeout) {
    this.pipeline = pipeline;
    this.lane = lane;
    this.start = start;
    this.timeout = timeout;
  }

  /** The same writer, with another time limit for each call. */
  public LogWriter withTimeout(Duration limit) {
    return new LogWriter(pipeline, lane, start, Time.nanos(limit));
  }

  /** Returns once the record is durable. */
  public AppendResult append(byte[] body) {
    return pipeline.append(lane, () -> Packed.of(body), AppendOptions.NONE, timeout).result();
  }

  /** Stores all of the records or none, and returns once they are durable. */
  public AppendResult append(List<Record> records) {
    return append(records, AppendOptions.NONE);
  }

  public AppendResult append(List<Record> records, AppendOptions options) {
    return pipeline.append(lane, () -> Packed.of(records), options, timeout).result();
  }

  /** Copies the record, and waits only while the client's buffer is full. */
  public CompletableFuture<AppendResult> appendAsync(byte[] body) {
    return pipeline.appendAsync(lane, () -> Packed.of(body), AppendOptions.NONE, timeout);
  }

  public CompletableFuture<AppendResult> appendAsync(List<Record> records) {
    return appendAsync(records, AppendOptions.NONE);
  }

  public CompletableFuture<AppendResult> appendAsync(List<Record> records, AppendOptions options) {
    return pipeline.appendAsync(lane, () -> Packed.of(records), options, timeout);
  }

  /** Waits for its appends so far, and throws the failure that stopped the writer, if one has. */
  public void flush() {
    pipeline.flush(lane, Time.NEVER);
  }

  /** Refuses new appends, and flushes. */
  @Override
  public void close() {
    lane.closed = true;
    flush();
  }

  public long logId() {
    return lane.logId;
  }

  /** Where a named producer stood when the writer was opened. */
  public GetProducerResponse start() {
    return start;
  }
}
