package dev.firmlog;

import dev.firmlog.v1.AppendRequest;
import dev.firmlog.v1.Commit;
import dev.firmlog.v1.ReadRequest;
import dev.firmlog.v1.ReadResponse;
import dev.firmlog.v1.Reason;
import dev.firmlog.v1.Record;
import dev.firmlog.v1.SetCursorRequest;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.function.Supplier;
import java.util.stream.Stream;

/** One run of the loop under "Consuming" in docs/writing-a-client.md, on one thread. */
final class CursorConsumer {
  /** The cursor is a commit's last part. */
  private static final int MAX_OUTPUT_LOGS = 255;

  private static final long MAX_HANDLING = Time.SECOND;
  private static final long RETRY_PAUSE_MILLIS = 100;

  private final FirmlogClient client;
  private final String cursor;

  /** The request that resumes after the last response. */
  private final ReadRequest.Builder read;

  private LogReader reader;

  /** Where the cursor is; 0 while there is none. */
  private long committed;

  // What the next commit holds.
  private long handledUpTo;
  private final Map<String, AppendRequest.Builder> appends = new LinkedHashMap<>();
  private int records;
  private long bytes;

  /** An attempt at that commit may have landed. */
  private boolean inDoubt;

  CursorConsumer(FirmlogClient client, String log, String cursor, boolean follow) {
    this.client = client;
    this.cursor = cursor;
    read = ReadRequest.newBuilder().setLog(log).setFollow(follow);
  }

  <E extends Exception> void run(RecordHandler<E> handler) throws E {
    committed = retry(this::findCursor);
    handledUpTo = committed;
    read.setFromLsn(committed);
    try {
      for (Optional<ReadResponse> next; (next = retry(this::receive)).isPresent(); ) {
        consume(next.get().getRecordsList(), handler);
      }
    } finally {
      if (reader != null) {
        reader.close();
      }
    }
  }

  private long findCursor() {
    try {
      return client.getCursor(read.getLog(), cursor).getNextLsn();
    } catch (FirmlogException e) {
      if (e.reason() != Reason.REASON_CURSOR_NOT_FOUND) {
        throw e;
      }
      return 0;
    }
  }

  private Optional<ReadResponse> receive() {
    if (reader == null) {
      reader = client.read(read.build());
    }
    try {
      Optional<ReadResponse> next = reader.nextBatch();
      next.ifPresent(
          response ->
              read.setFromLsn(response.getNextLsn())
                  .setLogId(response.getLogId())
                  .setEndLsn(response.getEndLsn()));
      return next;
    } catch (FirmlogException e) {
      reader = null; // Its failure has ended it.
      throw e;
    }
  }

  private <E extends Exception> void consume(List<Record> inputs, RecordHandler<E> handler)
      throws E {
    long due = Time.in(MAX_HANDLING);
    for (Record input : inputs) {
      List<Output> outputs;
      long size;
      try {
        if (Thread.currentThread().isInterrupted()) {
          throw Errors.interrupted();
        }
        outputs = handler.handle(input);
        size = check(outputs);
      } catch (Exception e) {
        commitBefore(e);
        throw e;
      }
      if (!hasRoomFor(outputs, size)) {
        commit();
        due = Time.in(MAX_HANDLING);
      }
      add(outputs, size);
      handledUpTo = input.getLsn() + 1;
      if (Time.now() >= due) {
        commit();
        due = Time.in(MAX_HANDLING);
      }
    }
    commit();
  }

  /** One input's outputs must fit one commit. Returns their size. */
  private static long check(List<Output> outputs) {
    String what = "the output for one record";
    long size = 0;
    for (Output output : outputs) {
      size += Packed.check(output.record());
    }
    Packed.checkLimit(what, size, Packed.MAX_BATCH_BYTES, "bytes");
    Packed.checkLimit(what, outputs.size(), Packed.MAX_BATCH_RECORDS, "records");
    if (outputs.size() > MAX_OUTPUT_LOGS) {
      Packed.checkLimit(what, logsOf(outputs).count(), MAX_OUTPUT_LOGS, "logs");
    }
    return size;
  }

  private boolean hasRoomFor(List<Output> outputs, long size) {
    int spareLogs = MAX_OUTPUT_LOGS - appends.size();
    return bytes + size <= Packed.MAX_BATCH_BYTES
        && records + outputs.size() <= Packed.MAX_BATCH_RECORDS
        && (outputs.size() <= spareLogs
            || logsOf(outputs).filter(log -> !appends.containsKey(log)).count() <= spareLogs);
  }

  private static Stream<String> logsOf(List<Output> outputs) {
    return outputs.stream().map(Output::log).distinct();
  }

  private void add(List<Output> outputs, long size) {
    outputs.forEach(output -> output.addTo(appends));
    records += outputs.size();
    bytes += size;
  }

  /** Commits what preceded a failure. If it cannot, that is the greater news. */
  private void commitBefore(Exception failure) {
    if (failure instanceof InterruptedException) {
      Thread.currentThread().interrupt();
    }
    try {
      commit();
    } catch (FirmlogException e) {
      e.addSuppressed(failure);
      throw e;
    }
  }

  /** An interrupt leaves it one more attempt, and leaves the flag set for the next step to find. */
  private void commit() {
    try {
      retry(this::attemptCommit);
    } catch (FirmlogException e) {
      if (e.reason() != Reason.REASON_CANCELLED || !Thread.interrupted()) {
        throw e;
      }
      try {
        attemptCommit();
      } finally {
        Thread.currentThread().interrupt();
      }
    }
  }

  private Void attemptCommit() {
    if (handledUpTo == committed) {
      return null;
    }
    Commit.Builder commit =
        Commit.newBuilder()
            .addCursors(
                SetCursorRequest.newBuilder()
                    .setLog(read.getLog())
                    .setLogId(read.getLogId())
                    .setCursor(cursor)
                    .setNextLsn(handledUpTo)
                    .setExpectedNextLsn(committed));
    appends.values().forEach(commit::addAppends);
    try {
      client.commit(commit.build());
    } catch (FirmlogException e) {
      if (!inDoubt || e.reason() != Reason.REASON_CONFLICT || e.actual() != handledUpTo) {
        inDoubt |= e.mayBeWritten();
        throw e.withOutcome(inDoubt);
      }
    }
    committed = handledUpTo;
    appends.clear();
    records = 0;
    bytes = 0;
    inDoubt = false;
    return null;
  }

  private static <T> T retry(Supplier<T> step) {
    while (true) {
      try {
        return step.get();
      } catch (FirmlogException e) {
        if (!Errors.isOutage(e)
            && e.reason() != Reason.REASON_DEADLINE_EXCEEDED
            && e.reason() != Reason.REASON_SEQUENCE_EXPIRED) {
          throw e;
        }
      }
      try {
        Thread.sleep(RETRY_PAUSE_MILLIS);
      } catch (InterruptedException e) {
        throw Errors.interrupted();
      }
    }
  }
}
