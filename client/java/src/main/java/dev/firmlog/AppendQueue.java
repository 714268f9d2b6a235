package dev.firmlog;

import java.security.SecureRandom;
import java.util.ArrayDeque;
import java.util.List;
import java.util.function.Consumer;
import java.util.function.Function;
import java.util.stream.Stream;

/**
 * The rules for sending and retrying in docs/writing-a-client.md. It does no I/O of its own, never
 * waits and is not thread-safe.
 */
final class AppendQueue implements Transport.Sink {
  // How many answers the daemon remembers.
  private static final int CLIENT_WINDOW_BATCHES = 2048;
  private static final int PRODUCER_WINDOW_BATCHES = 64;

  /** Merging stops here, so that a backlog goes out as a pipeline of batches. */
  private static final int MAX_MERGED_BYTES = 128 << 10;

  /** More than this do not wait to merge, since that would throttle a client of many logs. */
  private static final int MAX_MERGING_BATCHES = 16;

  /** Merged calls share the latest of their deadlines. */
  private static final long MAX_MERGED_DEADLINE_SPREAD = 10 * Time.MILLISECOND;

  /** A minute short of when the daemon forgets a quiet client. */
  private static final long RESEND_LIMIT = 240 * Time.SECOND;

  // About what their objects take of the heap.
  private static final int BATCH_OVERHEAD_BYTES = 256;
  private static final int CALL_OVERHEAD_BYTES = 96;

  private final byte[] clientId = new byte[16];
  private final boolean exactlyOnce;
  private final Consumer<Batch> onDone;

  // In the order of their numbers, those in flight first. A batch that fails in flight stays
  // there, to be matched with its answer.
  private final ArrayDeque<Batch> inFlight = new ArrayDeque<>();
  private final ArrayDeque<Batch> queued = new ArrayDeque<>();

  private long lastNumber;
  private long lastCommit;

  long pendingBytes;

  /** Why sessions have failed, or null if a batch has had a final answer since. */
  FirmlogException setback;

  /** No batch expires before this. */
  long nextDeadline = Time.NEVER;

  AppendQueue(boolean exactlyOnce, Consumer<Batch> onDone) {
    this.exactlyOnce = exactlyOnce;
    this.onDone = onDone;
    new SecureRandom().nextBytes(clientId);
  }

  /** Queues the records as the last of the batch that it returns. */
  Batch accept(Lane lane, Packed records, AppendOptions options, long deadline) {
    lane.checkUsable();
    lastCommit = records.isCommit() ? lastNumber + 1 : lastCommit;
    long logId = options.logId() != 0 && !lane.isWriter ? options.logId() : lane.logId;
    long fenceToken = options.fenceToken() != 0 ? options.fenceToken() : lane.options.fenceToken();
    int weight = records.bytes().length + CALL_OVERHEAD_BYTES;
    Batch batch = lane.newest;
    if (batch == null
        || !isOpen(batch)
        || options.expectsLsn()
        || batch.bytes + records.bytes().length > MAX_MERGED_BYTES
        || batch.count + records.count() > Packed.MAX_BATCH_RECORDS
        || batch.logId != logId
        || batch.fenceToken != fenceToken
        || Math.abs(deadline - batch.firstDeadline) > MAX_MERGED_DEADLINE_SPREAD) {
      batch = new Batch(lane, ++lastNumber, logId, fenceToken, options, deadline);
      lane.newest = batch;
      queued.add(batch);
      weight += BATCH_OVERHEAD_BYTES;
      nextDeadline = Math.min(nextDeadline, deadline);
    }
    batch.records.add(records);
    batch.wanted++;
    batch.count += records.count();
    batch.bytes += records.bytes().length;
    batch.weight += weight;
    batch.deadline = Math.max(batch.deadline, deadline);
    lane.nextSequence += records.count();
    pendingBytes += weight;
    return batch;
  }

  /** One call gives up, which stops its writer. The batch goes on while another call wants it. */
  void abandon(Batch batch, FirmlogException error) {
    if (batch.done()) {
      return;
    }
    if (--batch.wanted > 0) {
      batch.lane.stop(batch.number, error.withOutcome(true));
    } else {
      queued.remove(batch);
      finish(batch, error.withOutcome(batch.mayBeStored()));
    }
    abortThoseBehind(batch);
  }

  /** Sends what the transport and the windows have room for. */
  void send(Transport transport) {
    for (Batch batch; (batch = queued.peek()) != null; ) {
      // No timer helps a process that has just woken from a long stop.
      if (batch.mayBeStored() && !batch.lane.isNamed() && batch.firstSent.age() >= RESEND_LIMIT) {
        finish(queued.remove(), Errors.timedOut(null).withOutcome(true));
        abortThoseBehind(batch);
        continue;
      }
      long oldest = inFlight.isEmpty() ? batch.number : inFlight.element().number;
      // A batch costs far more than a record, so behind many, calls merge while they wait.
      boolean waits =
          batch.lane.options.sequence() != 0
              || (isOpen(batch) && queued.size() <= MAX_MERGING_BATCHES);
      if (batch.number - oldest >= CLIENT_WINDOW_BATCHES
          || (waits && inFlight.size() >= PRODUCER_WINDOW_BATCHES)
          || !transport.send(
              new Transport.Attempt(batch, batch.records, clientId, oldest, batch.mayBeStored()))) {
        break;
      }
      batch.firstSent = batch.firstSent != null ? batch.firstSent : new Time.Moment();
      batch.openAttempts++;
      inFlight.add(queued.remove());
    }
    transport.flush();
  }

  /** Queues what a session left unanswered for the next one. */
  void requeue(FirmlogException failure) {
    for (Batch batch; (batch = inFlight.pollLast()) != null; queued.addFirst(batch)) {
      batch.openAttempts -= failure.mayBeWritten() ? 0 : 1;
      if (batch.mayBeStored() && !batch.lane.isNamed()) {
        batch.deadline = Math.min(batch.deadline, batch.firstSent.monotonic() + RESEND_LIMIT);
      }
    }
    sweep(batch -> batch.mayBeStored() && !exactlyOnce && !batch.lane.isNamed() ? failure : null);
  }

  /** Fails the batches that {@code verdict} has an error for, and those behind a writer's. */
  void sweep(Function<Batch, FirmlogException> verdict) {
    nextDeadline = Time.NEVER;
    for (Batch batch : pending().toList()) {
      FirmlogException error = verdict.apply(batch);
      if (error != null) {
        finish(batch, error.withOutcome(batch.mayBeStored()));
      } else if (batch.number > batch.lane.stoppedAt) {
        // The daemon stores none of them after one that it refused.
        boolean unknown = batch.mayBeStored() && batch.lane.failure.mayBeWritten();
        finish(batch, batch.lane.aborted().withOutcome(unknown));
      } else {
        nextDeadline = Math.min(nextDeadline, batch.deadline);
      }
    }
    queued.removeIf(Batch::done);
  }

  /** The batches that are not done, oldest first. */
  Stream<Batch> pending() {
    return Stream.concat(inFlight.stream(), queued.stream()).filter(batch -> !batch.done());
  }

  boolean hasUnsent() {
    return !queued.isEmpty();
  }

  boolean expectsAnswers() {
    return !inFlight.isEmpty();
  }

  @Override
  public void onAnswer(AppendResult result, List<AppendResult> parts, FirmlogException error) {
    if (inFlight.isEmpty()) {
      throw Errors.lost("the daemon sent an answer too many");
    }
    Errors.throwIfSessionEnds(error);
    setback = null;
    Batch batch = inFlight.remove();
    if (batch.done()) {
      return;
    }
    boolean isOwn = batch.logId == batch.lane.logId;
    if (!batch.lane.isWriter && (error == null || isOwn && Errors.isLogGone(error))) {
      batch.lane.logId = error == null ? result.logId() : 0;
    }
    batch.result = result;
    batch.parts = parts;
    finish(batch, error);
    abortThoseBehind(batch);
  }

  /** Whether a later call may still join it. */
  private boolean isOpen(Batch batch) {
    return batch.firstSent == null
        && !batch.done()
        && batch.number > lastCommit
        && !batch.options.expectsLsn()
        && batch.lane.options.sequence() == 0;
  }

  private void abortThoseBehind(Batch batch) {
    if (batch.number == batch.lane.stoppedAt) {
      sweep(other -> null);
    }
  }

  /** {@code error} is null if the batch was stored. */
  private void finish(Batch batch, FirmlogException error) {
    if (error != null) {
      batch.error = error;
      batch.lane.stop(batch.number, error);
    }
    pendingBytes -= batch.weight;
    batch.records = null;
    batch.answered.countDown();
    onDone.accept(batch);
  }
}
