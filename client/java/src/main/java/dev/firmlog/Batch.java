package dev.firmlog;

import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CountDownLatch;

/**
 * A commit, or the records of one call or of several that were merged. The pipeline's lock guards
 * it, except that its records never change once it was sent, nor its answer once it is done.
 */
final class Batch {
  final Lane lane;
  final long number;
  final long afterBatch;
  final long sequence;
  final long logId;
  final long fenceToken;
  final AppendOptions options;

  /** That of its first call. */
  final long firstDeadline;

  /** The latest of its calls'. */
  long deadline;

  /** One for each call. Null once it is done, since a future may keep the batch for long. */
  List<Packed> records = new ArrayList<>(1);

  /** Those of its asynchronous calls, until they are complete. */
  final List<AppendFuture> futures = new ArrayList<>(1);

  int count;
  int bytes;

  /** What it counts for in the client's buffer. */
  int weight;

  /** How many of its calls have not been cancelled. */
  int wanted;

  Time.Moment firstSent;

  /** Those that may have been stored: one in flight, and any whose answers were lost. */
  int openAttempts;

  // The answer: the first two, or the error.
  AppendResult result;
  List<AppendResult> parts;
  FirmlogException error;
  final CountDownLatch answered = new CountDownLatch(1);

  /** The next of its lane. */
  Batch(Lane lane, long number, long logId, long fenceToken, AppendOptions options, long deadline) {
    this.lane = lane;
    this.number = number;
    this.logId = logId;
    this.fenceToken = fenceToken;
    this.options = options;
    afterBatch = lane.isWriter && lane.newest != null ? lane.newest.number : 0;
    sequence = lane.isNamed() ? lane.nextSequence : 0;
    firstDeadline = deadline;
  }

  boolean done() {
    return answered.getCount() == 0;
  }

  boolean mayBeStored() {
    return openAttempts > 0;
  }
}
