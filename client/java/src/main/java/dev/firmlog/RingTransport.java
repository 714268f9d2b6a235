package dev.firmlog;

import dev.firmlog.v1.Error;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.charset.StandardCharsets;
import java.util.List;

/** An append session over the daemon's shared-memory ring. */
final class RingTransport implements Transport {
  // firmlog_numbered_batch.
  private static final int BATCH_BYTES = 136;
  private static final int BATCH_EXPECTS_KEY_LSN = 2;
  private static final int BATCH_NUMBERED = 4;
  private static final int BATCH_RESENT = 8;
  private static final int BATCH_COMMIT = 16;

  // firmlog_result, and the offsets of its fields.
  private static final int RESULT_BYTES = 640;
  private static final int FLAGS = 0;
  private static final int REASON = 4;
  private static final int OUTCOME = 8;
  private static final int MESSAGE_SIZE = 12;
  private static final int FIRST_LSN = 16;
  private static final int LAST_LSN = 24;
  private static final int TIME = 32;
  private static final int LOG_ID = 40;
  private static final int ACTUAL = 48;
  private static final int ACTUAL_END = 56;
  private static final int MESSAGE = 64;
  private static final int LEADER = 448;
  private static final int LEADER_BYTES = 128;
  private static final int PARTS = 576;
  private static final int PART_COUNT = 584;
  private static final int RESULT_FAILED = 1;
  private static final int RESULT_DUPLICATE = 2;

  /** Of a firmlog_part. */
  private static final int PART_LONGS = 4;

  private static final int MAX_RESULTS = 64;

  private final Endpoint endpoint;

  /** Tells of a silent daemon. Null if there is nowhere else to go. */
  private final Link link;

  private final long ring;
  private final ByteBuffer results;
  private final long resultsAddress;

  /** A batch and then what it points to. It grows with the batches, to at most 4 MiB. */
  private ByteBuffer staging = allocate(4096);

  private long stagingAddress = RingLibrary.addressOf(staging);

  /** Saves staging a batch over and over while there is no room for it. */
  private boolean full;

  /** Batches are checked against its limits, so one that it refuses has flags that it lacks. */
  private volatile boolean libraryIsTooOld;

  private RingTransport(Endpoint endpoint, Link link, long ring, ByteBuffer results) {
    this.endpoint = endpoint;
    this.link = link == null ? null : link.retain();
    this.ring = ring;
    this.results = results;
    this.resultsAddress = RingLibrary.addressOf(results);
  }

  /** The session ends if {@code link}, which may be null, is found to be silent. */
  static Transport attach(Endpoint endpoint, Link link, long spin, long deadline) {
    // Loading takes long in a JVM that is short of CPU, and says nothing about the daemon.
    long timeout = Math.max(0, Time.until(deadline));
    RingLibrary.load();
    ByteBuffer results = allocate(MAX_RESULTS * RESULT_BYTES);
    byte[] name = (endpoint.target() + "\0").getBytes(StandardCharsets.UTF_8);
    long[] ring = new long[1];
    if (RingLibrary.attach(name, spin, timeout, ring, results) != RingLibrary.OK) {
      throw errorAt(results, 0);
    }
    return new RingTransport(endpoint, link, ring[0], results);
  }

  @Override
  public Endpoint endpoint() {
    return endpoint;
  }

  @Override
  public boolean send(Attempt attempt) {
    if (full) {
      return false;
    }
    Batch batch = attempt.batch();
    // What is not ASCII becomes a byte that the daemon refuses.
    byte[] log = batch.lane.log.getBytes(StandardCharsets.ISO_8859_1);
    byte[] producer = batch.lane.options.producer().getBytes(StandardCharsets.ISO_8859_1);
    int size = BATCH_BYTES + log.length + producer.length + batch.bytes;
    if (size > staging.capacity()) {
      staging = allocate(2 * Integer.highestOneBit(size));
      stagingAddress = RingLibrary.addressOf(staging);
    }
    long data = stagingAddress + BATCH_BYTES;
    AppendOptions options = batch.options;
    staging
        .clear()
        .putLong(data)
        .putLong(log.length)
        .putLong(data + log.length)
        .putLong(producer.length)
        .putLong(data + log.length + producer.length)
        .putLong(batch.bytes)
        .putLong(batch.logId)
        .putLong(batch.sequence)
        .putLong(batch.fenceToken)
        .putLong(options.expectedNextLsn())
        .putLong(options.expectedKeyLsn().orElse(0))
        .putLong(
            BATCH_NUMBERED
                | (attempt.resent() ? BATCH_RESENT : 0)
                | (attempt.records().get(0).isCommit() ? BATCH_COMMIT : 0)
                | (options.expectedKeyLsn().isPresent() ? BATCH_EXPECTS_KEY_LSN : 0))
        .put(attempt.clientId())
        .putLong(batch.number)
        .putLong(attempt.answeredBelow())
        .putLong(batch.afterBatch)
        .put(log)
        .put(producer);
    for (Packed records : attempt.records()) {
      staging.put(records.bytes());
    }
    int code = RingLibrary.submit(ring, stagingAddress);
    if (code == RingLibrary.INVALID) {
      libraryIsTooOld = true;
    }
    full = code == RingLibrary.FULL;
    return !full;
  }

  @Override
  public void flush() {}

  @Override
  public boolean isPolled() {
    return true;
  }

  @Override
  public Answers await(long nanos) {
    int count = libraryIsTooOld ? 0 : RingLibrary.reap(ring, resultsAddress, MAX_RESULTS, nanos);
    return sink -> deliver(count, sink);
  }

  @Override
  public void close() {
    RingLibrary.detach(ring);
    if (link != null) {
      link.release();
    }
  }

  private void deliver(int count, Sink sink) {
    if (libraryIsTooOld) {
      throw Errors.invalid("libfirmlog.so is too old for this client: upgrade it first");
    }
    full = false;
    for (int at = 0; at < count * RESULT_BYTES; at += RESULT_BYTES) {
      int flags = results.getInt(at + FLAGS);
      if ((flags & RESULT_FAILED) != 0) {
        sink.onAnswer(null, null, errorAt(results, at));
      } else {
        boolean duplicate = (flags & RESULT_DUPLICATE) != 0;
        sink.onAnswer(
            new AppendResult(
                results.getLong(at + FIRST_LSN),
                results.getLong(at + LAST_LSN),
                results.getLong(at + TIME),
                duplicate,
                results.getLong(at + LOG_ID)),
            partsAt(at, duplicate),
            null);
      }
    }
    if (link != null && link.isSilent()) {
      throw Errors.wentSilent();
    }
    if (count == RingLibrary.CLOSED) {
      throw Errors.lost("the daemon has gone");
    }
  }

  private List<AppendResult> partsAt(int at, boolean duplicate) {
    int count = (int) results.getLong(at + PART_COUNT);
    if (count == 0) {
      return List.of();
    }
    long[] fields = RingLibrary.readLongs(results.getLong(at + PARTS), count * PART_LONGS);
    AppendResult[] parts = new AppendResult[count];
    for (int i = 0; i < fields.length; i += PART_LONGS) {
      parts[i / PART_LONGS] =
          new AppendResult(fields[i], fields[i + 1], fields[i + 2], duplicate, fields[i + 3]);
    }
    return List.of(parts);
  }

  private static FirmlogException errorAt(ByteBuffer results, int at) {
    ByteBuffer message = results.slice(at + MESSAGE, results.getInt(at + MESSAGE_SIZE));
    int leaderSize = 0;
    while (leaderSize < LEADER_BYTES && results.get(at + LEADER + leaderSize) != 0) {
      leaderSize++;
    }
    ByteBuffer leader = results.slice(at + LEADER, leaderSize);
    return new FirmlogException(
        Error.newBuilder()
            .setReasonValue(results.getInt(at + REASON))
            .setOutcomeValue(results.getInt(at + OUTCOME))
            .setMessage(StandardCharsets.UTF_8.decode(message).toString())
            .setActual(results.getLong(at + ACTUAL))
            .setActualEnd(results.getLong(at + ACTUAL_END))
            .setLeader(StandardCharsets.UTF_8.decode(leader).toString())
            .build(),
        null);
  }

  private static ByteBuffer allocate(int bytes) {
    return ByteBuffer.allocateDirect(bytes).order(ByteOrder.nativeOrder());
  }
}
