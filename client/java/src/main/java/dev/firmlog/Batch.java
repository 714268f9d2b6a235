package dev.firmlog;

import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CountDownLatch;

/**
 * The records of one call, or of several that were merged. The pipeline's lock guards it, except
 * that its records never change once it was sent, nor its answer once it is done.
 */
final class Batch {
  final Lane lane;

  /** Its place among all of the client's batches. */
  final long ordinal;

  final AppendOptions options;
  final long fenceToken;

  /** That of its first call. */
  final long firstDeadline;

  /** The latest of its calls'. */
  long deadline;

  /** One for each call. Null once it is done, since a future may keep the batch for long. */
  List<Packed> records = new ArrayList<>(1);

  /** One for each asynchronous call; null if there is none left to complete. */
  List<AppendFuture> futures;

  int count;
  int bytes;

  /** What it counts for in the client's buffer. */
  int weight;

  /** How many of its calls have not been cancelled. */
  int wanted;

  // Set when it is sent.
  String producer = "";
  long sequence;
  long firstSent;
  boolean inFlight;

  /** An attempt went unanswered, so it must be sent again as it was. */
  boolean uncertain;

  // The answer: one or the other.
  AppendResult result;
  FirmlogException error;
  final CountDownLatch answered = new CountDownLatch(1);

  Batch(Lane lane, long ordinal, AppendOptions options, long fenceToken, long deadline) {
    this.lane = lane;
    this.ordinal = ordinal;
    this.options = options;
    this.fenceToken = fenceToken;
    this.firstDeadline = deadline;
    this.deadline = deadline;
  }

  boolean done() {
    return answered.getCount() == 0;
  }

  /** The share of the call whose records start at {@code offset}. */
  AppendResult resultOf(int offset, int size) {
    long first = result.firstLsn() + offset;
    return new AppendResult(
        first, first + size - 1, result.timeUnixNanos(), result.duplicate(), result.logId());
  }
}
