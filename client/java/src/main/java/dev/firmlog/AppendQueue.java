package dev.firmlog;

import dev.firmlog.v1.Reason;
import java.util.ArrayDeque;
import java.util.function.Consumer;
import java.util.function.Function;
import java.util.stream.Stream;

/**
 * The rules for appends in docs/clients.md: merging, numbering, retries and outcomes. It does no
 * I/O of its own, never waits and is not thread-safe.
 */
final class AppendQueue implements Transport.Sink {
  private static final int PRODUCER_WINDOW_BATCHES = 64;

  /** Merging stops here, so that a backlog goes out as a pipeline of batches. */
  private static final int MAX_MERGED_BYTES = 128 << 10;

  /** Merged calls share the latest of their deadlines. */
  private static final long MAX_MERGED_DEADLINE_SPREAD = 10 * Time.MILLISECOND;

  /** A minute short of when the daemon forgets a temporary producer. */
  private static final long RESEND_LIMIT = 240 * Time.SECOND;

  // About what their objects take of the heap.
  private static final int BATCH_OVERHEAD_BYTES = 256;
  private static final int CALL_OVERHEAD_BYTES = 96;

  private final Consumer<Batch> onDone;

  // In the order of their ordinals, those in flight first. A batch that fails in flight stays
  // there, to be matched with its answer.
  private final ArrayDeque<Batch> inFlight = new ArrayDeque<>();
  private final ArrayDeque<Batch> queued = new ArrayDeque<>();

  /** Answers still to come to batches that were behind a failed one. */
  private int answersToSkip;

  private boolean resume;

  /** Since the last sweep. */
  private boolean writerStopped;

  private FirmlogException sessionError;
  private long pendingBytes;
  private long lastOrdinal;
  private long answers;
  private long nextDeadline = Time.NEVER;

  AppendQueue(Consumer<Batch> onDone) {
    this.onDone = onDone;
  }

  /** Queues the records as the last of the batch that it returns. */
  Batch accept(Lane lane, Packed records, AppendOptions options, long deadline) {
    if (lane.failure != null) {
      throw aborted(lane);
    }
    long fenceToken = options.fenceToken() != 0 ? options.fenceToken() : lane.fenceToken;
    int weight = records.bytes().length + CALL_OVERHEAD_BYTES;
    Batch batch = lane.open;
    if (batch == null
        || options.expectsLsn()
        || batch.bytes + records.bytes().length > MAX_MERGED_BYTES
        || batch.count + records.count() > Packed.MAX_BATCH_RECORDS
        || batch.fenceToken != fenceToken
        || Math.abs(deadline - batch.firstDeadline) > MAX_MERGED_DEADLINE_SPREAD) {
      batch = new Batch(lane, ++lastOrdinal, options, fenceToken, deadline);
      queued.add(batch);
      lane.open = lane.merges && !options.expectsLsn() ? batch : null;
      weight += BATCH_OVERHEAD_BYTES;
      nextDeadline = Math.min(nextDeadline, deadline);
    }
    batch.records.add(records);
    batch.wanted++;
    batch.count += records.count();
    batch.bytes += records.bytes().length;
    batch.weight += weight;
    batch.deadline = Math.max(batch.deadline, deadline);
    pendingBytes += weight;
    return batch;
  }

  /** Accounts for a writer's call that failed before it was accepted. */
  void reject(Lane writer, FirmlogException error) {
    writer.stop(++lastOrdinal, error);
  }

  /**
   * One call gives up, which stops its writer. The batch goes on while another call wants it, or if
   * it may be stored, since its producer's later batches depend on it.
   */
  void abandon(Batch batch, FirmlogException error) {
    if (batch.done()) {
      return;
    }
    if (--batch.wanted > 0 || batch.inFlight || batch.uncertain) {
      writerStopped |= batch.lane.stop(batch.ordinal, error.withOutcome(true));
    } else {
      queued.remove(batch);
      fail(batch, error, false);
    }
    abortStoppedWriters();
  }

  /** Sends what the transport and the producers' windows have room for. */
  void send(Transport transport) {
    for (Batch batch; (batch = queued.peek()) != null; ) {
      Lane lane = batch.lane;
      String producer = batch.uncertain ? batch.producer : lane.producer;
      long sequence = batch.uncertain ? batch.sequence : lane.nextSequence;
      if (lane.inFlight == PRODUCER_WINDOW_BATCHES
          || !transport.send(
              new Transport.Attempt(
                  lane,
                  batch.records,
                  batch.bytes,
                  producer,
                  producer.isEmpty() ? 0 : sequence,
                  batch.fenceToken,
                  batch.options,
                  resume))) {
        break;
      }
      if (!batch.uncertain) {
        batch.producer = producer;
        batch.sequence = sequence;
        batch.firstSent = Time.now();
        lane.nextSequence += batch.count;
      }
      if (lane.open == batch) {
        lane.open = null;
      }
      lane.inFlight++;
      batch.inFlight = true;
      inFlight.add(queued.remove());
      resume = false;
    }
    transport.flush();
  }

  /**
   * Takes answers. If it returns a failure the transport is of no more use, and what it left
   * unanswered is queued for the next.
   */
  FirmlogException receive(Transport.Answers arrived) {
    FirmlogException failure = arrived.deliver(this);
    if (sessionError != null) {
      failure = sessionError;
      sessionError = null;
    } else if (failure != null) {
      failure = failure.withOutcome(true);
    } else {
      return null;
    }
    requeue(failure);
    abortStoppedWriters();
    answersToSkip = 0;
    return failure;
  }

  /** Fails the batches that are past their deadline. {@code cause} is for the message. */
  void expire(long now, FirmlogException cause) {
    sweep(batch -> batch.deadline <= now ? Errors.timedOut(cause) : null);
  }

  void failAll(FirmlogException error) {
    sweep(batch -> error);
  }

  /** The batches that are not done, oldest first. */
  Stream<Batch> pending() {
    return Stream.concat(inFlight.stream(), queued.stream()).filter(batch -> !batch.done());
  }

  boolean hasUnsent() {
    return !queued.isEmpty();
  }

  boolean expectsAnswers() {
    return !inFlight.isEmpty() || answersToSkip > 0;
  }

  long pendingBytes() {
    return pendingBytes;
  }

  /** Counts the answers other than "try again". */
  long answers() {
    return answers;
  }

  /** No batch expires before this. */
  long nextDeadline() {
    return nextDeadline;
  }

  @Override
  public void onStored(AppendResult result) {
    if (skipAnswer()) {
      return;
    }
    answers++;
    Batch batch = inFlight.remove();
    batch.lane.inFlight--;
    if (!batch.done()) {
      batch.result = result;
      finish(batch);
    }
  }

  @Override
  public void onFailed(FirmlogException error) {
    if (skipAnswer()) {
      return;
    }
    Reason reason = error.reason();
    if (reason == Reason.REASON_UNAVAILABLE
        || Errors.isGroupRefusal(error)
        || error.mayBeWritten()) {
      sessionError = error;
      return;
    }
    answers++;
    Batch batch = inFlight.element();
    Lane lane = batch.lane;
    if (reason == Reason.REASON_LOG_REPLACED || reason == Reason.REASON_LOG_NOT_FOUND) {
      lane.stale = true;
    }
    boolean settled =
        !batch.uncertain || reason == Reason.REASON_FENCED || reason == Reason.REASON_CONFLICT;
    boolean forgotten =
        reason == Reason.REASON_SEQUENCE_GAP
            && !batch.uncertain
            && !lane.isNamed
            && batch.sequence > 1;
    if (settled && batch.uncertain) {
      settleSuccessors(batch);
    }
    if (forgotten) {
      lane.changeProducer();
    } else if (!batch.done()) {
      fail(batch, error, !settled);
    }
    // The daemon writes nothing more until it sees `resume`, so there is no need to wait for it to
    // say so.
    answersToSkip = inFlight.size() - 1;
    resume = true;
    requeue(error);
    abortStoppedWriters();
  }

  /** Whether the next answer is one that changes nothing. */
  private boolean skipAnswer() {
    if (answersToSkip > 0) {
      answersToSkip--;
      return true;
    }
    if (inFlight.isEmpty() && sessionError == null) {
      sessionError = Errors.lost("the daemon sent an answer too many");
    }
    return sessionError != null;
  }

  /** {@code refused} was not stored, so neither were its producer's later batches. */
  private void settleSuccessors(Batch refused) {
    Stream.concat(inFlight.stream(), queued.stream())
        .filter(batch -> batch.uncertain)
        .filter(batch -> batch.lane == refused.lane && batch.producer.equals(refused.producer))
        .forEach(AppendQueue::returnNumbers);
  }

  /** A batch that is certainly not stored uses up no numbers. */
  private static void returnNumbers(Batch batch) {
    Lane lane = batch.lane;
    if (batch.producer.equals(lane.producer)) {
      lane.nextSequence = Math.min(lane.nextSequence, batch.sequence);
    }
    batch.uncertain = false;
  }

  /** Moves the batches in flight back to the queue. {@code error} says if they may be stored. */
  private void requeue(FirmlogException error) {
    for (Batch batch : inFlight) {
      batch.lane.inFlight--;
      batch.inFlight = false;
      batch.uncertain |= error.mayBeWritten();
      if (!batch.uncertain) {
        returnNumbers(batch);
      } else if (batch.producer.startsWith("~")) {
        batch.deadline = Math.min(batch.deadline, batch.firstSent + RESEND_LIMIT);
        nextDeadline = Math.min(nextDeadline, batch.deadline);
      } else if (batch.producer.isEmpty() && !batch.done()) {
        fail(batch, error, true);
      }
    }
    for (Batch batch; (batch = inFlight.pollLast()) != null; ) {
      if (!batch.done()) {
        queued.addFirst(batch);
      }
    }
  }

  private void fail(Batch batch, FirmlogException error, boolean mayBeWritten) {
    Lane lane = batch.lane;
    batch.error = error.withOutcome(mayBeWritten);
    writerStopped |= lane.stop(batch.ordinal, batch.error);
    // Nobody knows which number this producer is at now.
    if (mayBeWritten
        && !lane.isWriter
        && !batch.producer.isEmpty()
        && batch.producer.equals(lane.producer)) {
      lane.changeProducer();
    }
    finish(batch);
  }

  private void finish(Batch batch) {
    if (batch.lane.open == batch) {
      batch.lane.open = null;
    }
    pendingBytes -= batch.weight;
    batch.records = null;
    batch.answered.countDown();
    onDone.accept(batch);
  }

  /** Fails the batches that {@code verdict} has an error for, and those behind a writer's. */
  private void sweep(Function<Batch, FirmlogException> verdict) {
    nextDeadline = Time.NEVER;
    pending()
        .forEach(
            batch -> {
              FirmlogException error = verdict.apply(batch);
              if (error == null && batch.ordinal > batch.lane.stoppedAt) {
                error = aborted(batch.lane);
              }
              if (error == null) {
                nextDeadline = Math.min(nextDeadline, batch.deadline);
              } else {
                fail(batch, error, batch.inFlight || batch.uncertain);
              }
            });
    queued.removeIf(Batch::done);
    writerStopped = false;
  }

  private void abortStoppedWriters() {
    if (writerStopped) {
      sweep(batch -> null);
    }
  }

  private static FirmlogException aborted(Lane lane) {
    return Errors.refusal(
        Reason.REASON_ABORTED, "an earlier append of this writer failed: " + lane.failure.detail());
  }
}
