package dev.firmlog;

import dev.firmlog.v1.Reason;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.Condition;
import java.util.concurrent.locks.ReentrantLock;
import java.util.function.Supplier;

/**
 * Shares one append session between threads. Thread-safe.
 *
 * <p>Each caller sends its own batch. gRPC's answers come on its event loop. The ring's are polled
 * for by one thread, the driver: a blocking caller if it can be, so that a lone one meets no other
 * thread, and otherwise the session thread, which also reconnects and enforces deadlines. Futures
 * complete on a thread of their own, so that a slow callback holds up none of that.
 */
final class Pipeline {
  /** The driver looks up this often, in case it was interrupted or its batch was failed. */
  private static final long DRIVE_SLICE = 20 * Time.MILLISECOND;

  private static final int MAX_LANES = 16384;

  private final Connector connector;
  private final ClientOptions.Values options;
  private final Thread sessionThread = Connector.daemonThread(this::runSession, "session");
  private final Thread callbackThread = Connector.daemonThread(this::runCallbacks, "callbacks");

  private final ReentrantLock lock = new ReentrantLock();
  private final Condition sessionWork = lock.newCondition();
  private final Condition callbackWork = lock.newCondition();

  /** A batch is done, or its futures are. */
  private final Condition progress = lock.newCondition();

  // The lock guards the rest.
  private final AppendQueue queue = new AppendQueue(this::onDone);
  private final Map<String, Lane> lanes = new HashMap<>();

  /** Null while there is no connection. Only the driver replaces it while there is one. */
  private Transport transport;

  private boolean driving;
  private boolean connecting;
  private FirmlogException connectionFailure;
  private final Time.Backoff backoff = new Time.Backoff();
  private long nextAttempt;
  private long answersWhenConnected;
  private long idleSessionUsedAt;

  /** When the session thread will wake by itself. */
  private long sessionWakesAt;

  /** Done batches whose futures are yet to complete. They still count towards the buffer. */
  private final ArrayDeque<Batch> unsettled = new ArrayDeque<>();

  private long unsettledBytes;
  private long settledBatches;
  private FirmlogException asynchronousFailure;

  /** New appends are refused. */
  private boolean closing;

  private boolean closed;

  /** {@code transport} may be null; one is opened when it is needed. */
  Pipeline(Connector connector, Transport transport, ClientOptions.Values options) {
    this.connector = connector;
    this.transport = transport;
    this.options = options;
    sessionThread.start();
    callbackThread.start();
  }

  /** Appends to a writer's lane or, if that is null, independently to {@code log}. */
  AppendResult append(
      Lane writer, String log, Supplier<Packed> records, AppendOptions conditions, long timeout) {
    Call call = new Call(writer, log, conditions, Time.in(timeout), false);
    submit(call, records);
    Batch batch = call.batch;
    try {
      if (call.drives) {
        driveUntilDone(batch);
      }
      if (!batch.done()) {
        batch.answered.await();
      }
    } catch (InterruptedException e) {
      FirmlogException interrupted = Errors.interrupted();
      abandon(batch, interrupted);
      if (!batch.done()) {
        throw interrupted.withOutcome(true);
      }
    }
    if (batch.error != null) {
      throw batch.error.copy();
    }
    return batch.resultOf(call.offset, call.count);
  }

  CompletableFuture<AppendResult> appendAsync(
      Lane writer, String log, Supplier<Packed> records, AppendOptions conditions, long timeout) {
    Call call = new Call(writer, log, conditions, Time.in(timeout), true);
    try {
      submit(call, records);
      return call.future;
    } catch (FirmlogException e) {
      return CompletableFuture.failedFuture(e);
    }
  }

  /** Waits for the appends so far and throws their first failure: a writer's or, if null, any. */
  void flush(Lane writer) {
    lock.lock();
    try {
      awaitAll(writer, Time.NEVER);
      FirmlogException failure = writer != null ? writer.failure : takeAsynchronousFailure();
      if (failure != null) {
        throw failure.copy();
      }
    } catch (InterruptedException e) {
      throw Errors.interrupted().withOutcome(true);
    } finally {
      lock.unlock();
    }
  }

  /** Refuses the writer's later appends. */
  void closeWriter(Lane writer) {
    lock.lock();
    try {
      writer.closed = true;
    } finally {
      lock.unlock();
    }
    flush(writer);
  }

  /** Flushes until {@code until} or an interrupt, cancels the rest and closes the connector. */
  void close(long until) {
    FirmlogException failure;
    lock.lock();
    try {
      closing = true;
      progress.signalAll();
      try {
        awaitAll(null, until);
      } catch (InterruptedException e) {
        Thread.currentThread().interrupt();
      }
      queue.failAll(Errors.closed());
      closed = true;
      if (!driving) {
        dropTransport();
      }
      failure = takeAsynchronousFailure();
      sessionWork.signal();
      callbackWork.signal();
    } finally {
      lock.unlock();
    }
    connector.close();
    if (failure != null) {
      throw failure.copy();
    }
  }

  void cancel(Batch batch, AppendFuture future) {
    lock.lock();
    try {
      if (!future.abandoned) {
        future.abandoned = true;
        abandon(batch, Errors.refusal(Reason.REASON_CANCELLED, "the append was cancelled"));
      }
    } finally {
      lock.unlock();
    }
  }

  boolean inCallback() {
    return Thread.currentThread() == callbackThread;
  }

  /** One call to append, and what became of it. */
  private static final class Call {
    final Lane writer;
    final String log;
    final AppendOptions conditions;
    final long deadline;
    final boolean asynchronous;

    Batch batch;
    int offset;
    int count;
    AppendFuture future;

    /** The caller is now the driver. */
    boolean drives;

    Call(Lane writer, String log, AppendOptions conditions, long deadline, boolean asynchronous) {
      this.writer = writer;
      this.log = log;
      this.conditions = conditions;
      this.deadline = deadline;
      this.asynchronous = asynchronous;
    }
  }

  private void submit(Call call, Supplier<Packed> records) {
    try {
      if (Thread.currentThread().isInterrupted()) {
        throw Errors.interrupted();
      }
      Packed packed = records.get();
      while (!enqueue(call, packed)) {
        addLane(call);
      }
    } catch (FirmlogException e) {
      reject(call, e);
      throw e;
    } catch (RuntimeException e) {
      reject(call, Errors.refusal(Reason.REASON_INVALID_ARGUMENT, e.toString()));
      throw e;
    }
  }

  /** Returns false if the log's id has to be looked up first. */
  private boolean enqueue(Call call, Packed records) {
    lock.lock();
    try {
      awaitRoom(call.deadline);
      Lane lane = call.writer != null ? call.writer : knownLane(call.log, call.conditions.logId());
      if (lane == null) {
        return false;
      }
      if (lane.closed) {
        throw Errors.refusal(Reason.REASON_CANCELLED, "the writer was closed");
      }
      Batch batch = queue.accept(lane, records, call.conditions, call.deadline);
      call.batch = batch;
      call.count = records.count();
      call.offset = batch.count - call.count;
      if (call.asynchronous) {
        call.future = new AppendFuture(this, batch, call.count);
        if (batch.futures == null) {
          batch.futures = new ArrayList<>(1);
        }
        batch.futures.add(call.future);
      }
      checkIdleSession();
      if (transport != null && call.offset == 0) {
        queue.send(transport);
      }
      call.drives = !call.asynchronous && needsDriver();
      driving |= call.drives;
      wakeSessionIfNeeded();
      return true;
    } finally {
      lock.unlock();
    }
  }

  /** A batch sent to a daemon that left while nobody polled would have an unknown outcome. */
  private void checkIdleSession() {
    if (transport != null && transport.isPolled() && !driving && !queue.expectsAnswers()) {
      long before = idleSessionUsedAt;
      idleSessionUsedAt = Time.now();
      if (idleSessionUsedAt - before > Connector.FRESH_LINK) {
        exchange(transport.await(0));
      }
    }
  }

  private void reject(Call call, FirmlogException error) {
    lock.lock();
    try {
      if (call.asynchronous && !closed && asynchronousFailure == null) {
        asynchronousFailure = error;
      }
      if (call.writer != null && !call.writer.closed) {
        queue.reject(call.writer, error);
      }
    } finally {
      lock.unlock();
    }
  }

  private void abandon(Batch batch, FirmlogException error) {
    lock.lock();
    try {
      queue.abandon(batch, error);
      if (transport != null) {
        queue.send(transport);
        wakeSessionIfNeeded();
      }
    } finally {
      lock.unlock();
    }
  }

  private Lane knownLane(String log, long id) {
    Lane lane = lanes.get(log);
    return lane != null && !lane.stale && (id == 0 || id == lane.logId) ? lane : null;
  }

  private void addLane(Call call) {
    long id = connector.findLog(call.log, call.conditions.logId(), call.deadline);
    Lane lane = new Lane(call.log, id, null, 1, options.exactlyOnce);
    lock.lock();
    try {
      if (knownLane(call.log, id) == null) {
        if (lanes.size() == MAX_LANES) {
          lanes.clear();
        }
        lanes.put(call.log, lane);
      }
    } finally {
      lock.unlock();
    }
  }

  private void awaitRoom(long deadline) {
    // A callback cannot wait for the callbacks after it.
    while (!closing
        && queue.pendingBytes() + (inCallback() ? 0 : unsettledBytes) > options.maxBufferedBytes) {
      if (Time.now() >= deadline) {
        throw Errors.timedOut(obstacle());
      }
      try {
        progress.awaitNanos(Time.until(deadline));
      } catch (InterruptedException e) {
        throw Errors.interrupted();
      }
    }
    if (closing) {
      throw Errors.closed();
    }
  }

  /** Waits for the batches so far, of one lane or (if null) of all, and then for their futures. */
  private void awaitAll(Lane lane, long until) throws InterruptedException {
    for (Batch batch : queue.pending().filter(b -> lane == null || b.lane == lane).toList()) {
      while (!batch.done() && Time.now() < until) {
        progress.awaitNanos(Time.until(until));
      }
    }
    long target = settledBatches + unsettled.size();
    while (settledBatches < target && !inCallback() && Time.now() < until) {
      progress.awaitNanos(Time.until(until));
    }
  }

  private FirmlogException takeAsynchronousFailure() {
    FirmlogException failure = asynchronousFailure;
    asynchronousFailure = null;
    return failure;
  }

  private void onDone(Batch batch) {
    if (batch.futures != null) {
      if (asynchronousFailure == null && batch.wanted > 0) {
        asynchronousFailure = batch.error;
      }
      unsettled.add(batch);
      unsettledBytes += batch.weight;
      callbackWork.signal();
    }
    progress.signalAll();
  }

  private void runCallbacks() {
    lock.lock();
    try {
      while (!closed || !unsettled.isEmpty()) {
        if (unsettled.isEmpty()) {
          callbackWork.awaitUninterruptibly();
          continue;
        }
        List<Batch> batches = List.copyOf(unsettled);
        lock.unlock();
        try {
          for (Batch batch : batches) {
            for (AppendFuture future : batch.futures) {
              Thread.interrupted(); // One callback's interrupt is not the next one's.
              future.settle();
            }
          }
        } finally {
          lock.lock();
        }
        for (Batch batch : batches) {
          batch.futures = null;
          unsettledBytes -= unsettled.remove().weight;
        }
        settledBatches += batches.size();
        progress.signalAll();
      }
    } finally {
      lock.unlock();
    }
  }

  private boolean needsDriver() {
    return !driving && transport != null && transport.isPolled() && queue.expectsAnswers();
  }

  private void wakeSessionIfNeeded() {
    if (needsDriver()
        || queue.nextDeadline() < sessionWakesAt
        || (transport == null && queue.hasUnsent() && nextAttempt < sessionWakesAt)) {
      sessionWork.signal();
    }
  }

  /** For a caller that has been made the driver. */
  private void driveUntilDone(Batch batch) {
    lock.lock();
    try {
      do {
        drive();
      } while (!batch.done() && needsDriver() && !Thread.currentThread().isInterrupted());
      wakeSessionIfNeeded();
    } finally {
      lock.unlock();
    }
  }

  /** Polls once, without the lock. */
  private void drive() {
    Transport polled = transport;
    long nanos = Math.max(0, Math.min(DRIVE_SLICE, Time.until(queue.nextDeadline())));
    Transport.Answers answers;
    driving = true;
    lock.unlock();
    try {
      answers = polled.await(nanos);
    } finally {
      lock.lock();
      driving = false;
    }
    if (closed) {
      dropTransport();
    } else {
      exchange(answers);
      expireOverdue();
    }
  }

  private void onAnswers(Transport from, Transport.Answers answers) {
    lock.lock();
    try {
      if (from == transport) {
        exchange(answers);
      }
    } finally {
      lock.unlock();
    }
  }

  private void exchange(Transport.Answers answers) {
    FirmlogException failure = queue.receive(answers);
    if (failure != null) {
      connectionFailure = obstacle();
      connector.route.leave(transport.endpoint(), failure);
      dropTransport();
      if (queue.answers() != answersWhenConnected) {
        backoff.reset();
      }
      onConnectionFailure(failure);
      sessionWork.signal();
    } else if (queue.hasUnsent()) {
      queue.send(transport);
    }
  }

  private void dropTransport() {
    if (transport != null) {
      transport.close();
      transport = null;
    }
  }

  private void onConnectionFailure(FirmlogException failure) {
    connectionFailure = Errors.blame(connectionFailure, failure);
    nextAttempt = Time.in(backoff.next(connector.route.maxPause()));
    if (connector.route.isFinal(failure)) {
      queue.failAll(failure);
    }
  }

  /** What holds appends up, or null. A group's refusal stands until there is a better answer. */
  private FirmlogException obstacle() {
    boolean stands =
        Errors.isGroupRefusal(connectionFailure) && queue.answers() == answersWhenConnected;
    return stands || transport == null ? connectionFailure : null;
  }

  private void expireOverdue() {
    long now = Time.now();
    if (now >= queue.nextDeadline()) {
      queue.expire(now, obstacle());
      if (transport != null) {
        queue.send(transport);
      }
    }
  }

  private void runSession() {
    lock.lock();
    try {
      while (!closed) {
        expireOverdue();
        boolean needsTransport = transport == null && queue.hasUnsent() && !connecting;
        if (needsDriver()) {
          drive();
        } else if (needsTransport && Time.now() >= nextAttempt) {
          // An attempt can take seconds, and deadlines do not wait for it.
          connecting = true;
          Connector.daemonThread(this::connect, "connect").start();
        } else {
          sessionWakesAt =
              Math.min(queue.nextDeadline(), needsTransport ? nextAttempt : Time.NEVER);
          try {
            sessionWork.await(Time.until(sessionWakesAt), TimeUnit.NANOSECONDS);
          } catch (InterruptedException e) {
            continue; // Only closing ends this thread, since appends would hang without it.
          } finally {
            sessionWakesAt = 0;
          }
        }
      }
    } finally {
      lock.unlock();
    }
  }

  private void connect() {
    Transport opened = null;
    FirmlogException failure = null;
    try {
      opened = connector.openTransport(this::onAnswers);
    } catch (FirmlogException e) {
      failure = e;
    } catch (RuntimeException e) {
      failure = Errors.refusal(Reason.REASON_UNAVAILABLE, "cannot connect: " + e);
    }
    lock.lock();
    try {
      connecting = false;
      // What expired meanwhile must not be sent.
      expireOverdue();
      transport = opened;
      if (closed) {
        dropTransport();
      } else if (opened == null) {
        onConnectionFailure(failure);
      } else {
        answersWhenConnected = queue.answers();
        queue.send(opened);
      }
      sessionWork.signal();
    } finally {
      lock.unlock();
    }
  }
}
