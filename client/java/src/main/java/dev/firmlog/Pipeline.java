package dev.firmlog;

import static java.util.concurrent.TimeUnit.NANOSECONDS;

import dev.firmlog.v1.Reason;
import java.util.ArrayDeque;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.function.BooleanSupplier;
import java.util.function.LongSupplier;
import java.util.function.Supplier;
import java.util.stream.Stream;

/**
 * Shares one append session between threads. Thread-safe.
 *
 * <p>Each caller sends its own batch. gRPC's answers come on the event loop, which also enforces
 * deadlines. The ring's are polled for by one thread, the driver: a blocking caller if it can be,
 * so that a lone one meets no other thread, and otherwise the session thread, which also
 * reconnects. Futures complete on a thread of their own, so that a slow callback holds up no other.
 */
final class Pipeline {
  /** The driver looks up this often, in case it was interrupted or its batch was failed. */
  private static final long DRIVE_SLICE = 10 * Time.MILLISECOND;

  private static final int MAX_LANES = 16384;

  private final Connector connector;
  private final Map<String, Lane> lanes = new ConcurrentHashMap<>();
  private final long maxBufferedBytes;
  private final Thread callbackThread = Connector.daemonThread(this::runCallbacks, "callbacks");
  private final ExecutorService session =
      Executors.newSingleThreadExecutor(body -> Connector.daemonThread(body, "session"));

  // `this` guards the rest, and is notified when a batch is done or its futures are.
  private final AppendQueue queue;

  /** Null while there is no connection. Only the driver replaces it while there is one. */
  private Transport transport;

  /** A thread is driving or connecting. */
  private boolean busy;

  private final Time.Backoff backoff = new Time.Backoff();
  private long nextAttempt;
  private long idleSessionUsedAt;
  private Future<?> timer = new CompletableFuture<Void>();
  private long timerFiresAt = Time.NEVER;

  /** Done batches whose futures are yet to complete. They still count towards the buffer. */
  private final ArrayDeque<Batch> unsettled = new ArrayDeque<>();

  private long unsettledBytes;
  private boolean callerWaits;
  private FirmlogException asynchronousFailure;
  private boolean closing;
  private boolean closed;

  /** {@code transport} may be null; one is opened when it is needed. */
  Pipeline(Connector connector, Transport transport, ClientOptions.Values options) {
    this.connector = connector;
    this.transport = transport;
    maxBufferedBytes = options.maxBufferedBytes;
    queue = new AppendQueue(options.exactlyOnce, this::onDone);
    callbackThread.start();
  }

  /** That of the log's independent appends. */
  Lane laneOf(String log) {
    if (lanes.size() > MAX_LANES) {
      lanes.clear();
    }
    return lanes.computeIfAbsent(log, name -> new Lane(name, 0, null, 0));
  }

  /** Returns the call once its batch is stored. */
  AppendFuture append(Lane lane, Supplier<Packed> records, AppendOptions conditions, long timeout) {
    AppendFuture call = submit(lane, records, conditions, timeout, true);
    Batch batch = call.batch;
    if (call.drives) {
      drive(() -> !batch.done() && !Thread.currentThread().isInterrupted());
    }
    try {
      batch.answered.await();
    } catch (InterruptedException e) {
      if (!abandon(batch, Errors.interrupted())) {
        throw Errors.interrupted().withOutcome(true);
      }
    }
    if (batch.error != null) {
      throw batch.error.copy();
    }
    return call;
  }

  CompletableFuture<AppendResult> appendAsync(
      Lane lane, Supplier<Packed> records, AppendOptions conditions, long timeout) {
    try {
      return submit(lane, records, conditions, timeout, false);
    } catch (FirmlogException e) {
      return CompletableFuture.failedFuture(e);
    }
  }

  /** Waits for the appends so far and throws their first failure: a writer's or, if null, any. */
  synchronized void flush(Lane writer, long until) {
    if (!awaitAll(writer, until) && Time.now() < until) {
      throw Errors.interrupted().withOutcome(true);
    }
    FirmlogException failure = writer != null ? writer.failure : asynchronousFailure;
    asynchronousFailure = writer != null ? asynchronousFailure : null;
    if (failure != null) {
      throw failure.copy();
    }
  }

  /** Flushes until {@code until} or an interrupt, cancels the rest and closes the connector. */
  void close(long until) {
    synchronized (this) {
      closing = true;
      notifyAll();
      awaitAll(null, until);
      queue.sweep(batch -> Errors.closed());
      closed = true;
      advance();
      session.shutdown();
      notifyAll();
    }
    connector.close();
    flush(null, 0); // Throws without waiting.
  }

  /** One call gives up. Returns whether the batch is done. */
  synchronized boolean abandon(Batch batch, FirmlogException error) {
    queue.abandon(batch, error);
    advance();
    return batch.done();
  }

  boolean inCallback() {
    return Thread.currentThread() == callbackThread;
  }

  private AppendFuture submit(
      Lane lane, Supplier<Packed> records, AppendOptions conditions, long timeout, boolean blocks) {
    long deadline = Time.in(timeout);
    try {
      Packed.checkName(lane.log);
      Packed packed = records.get();
      synchronized (this) {
        awaitRoom(deadline);
        checkIdleSession();
        Batch batch = queue.accept(lane, packed, conditions, deadline);
        AppendFuture call = new AppendFuture(this, batch, packed.count());
        if (blocks) {
          call.drives = !busy && transport != null && transport.isPolled();
          busy |= call.drives;
        } else {
          batch.futures.add(call);
        }
        advance();
        return call;
      }
    } catch (RuntimeException e) {
      reject(lane, Errors.of(e, Reason.REASON_INVALID_ARGUMENT), blocks);
      throw e;
    }
  }

  private synchronized void reject(Lane lane, FirmlogException error, boolean blocks) {
    if (!blocks && !closed && asynchronousFailure == null) {
      asynchronousFailure = error;
    }
    if (!lane.closed) {
      lane.stop(Long.MAX_VALUE - 1, error); // After all of its batches.
    }
  }

  /** A batch sent to a daemon that left while nobody polled would have an unknown outcome. */
  private void checkIdleSession() {
    if (!busy && transport != null && transport.isPolled()) {
      long before = idleSessionUsedAt;
      idleSessionUsedAt = Time.now();
      if (idleSessionUsedAt - before > Connector.FRESH_LINK) {
        onAnswers(transport, transport.await(0));
      }
    }
  }

  private void awaitRoom(long deadline) {
    // A callback cannot wait for the callbacks after it.
    LongSupplier used = () -> queue.pendingBytes + (inCallback() ? 0 : unsettledBytes);
    boolean hasRoom = waitUntil(() -> closing || used.getAsLong() <= maxBufferedBytes, deadline);
    if (Thread.currentThread().isInterrupted()) {
      throw Errors.interrupted();
    }
    if (closing || !hasRoom) {
      throw closing ? Errors.closed() : Errors.timedOut(obstacle());
    }
  }

  /** Waits for the batches so far, of one lane or (if null) of all, and then for their futures. */
  private boolean awaitAll(Lane lane, long until) {
    return Stream.concat(unsettled.stream(), queue.pending()).toList().stream()
        .filter(b -> lane == null || b.lane == lane)
        .allMatch(b -> waitUntil(() -> b.done() && (b.futures.isEmpty() || inCallback()), until));
  }

  /** Returns false at {@code until}, or at an interrupt, whose flag it leaves set. */
  private boolean waitUntil(BooleanSupplier condition, long until) {
    try {
      while (!condition.getAsBoolean() && Time.now() < until) {
        callerWaits |= !inCallback();
        NANOSECONDS.timedWait(this, Time.until(until));
      }
    } catch (InterruptedException e) {
      Thread.currentThread().interrupt();
    }
    return condition.getAsBoolean();
  }

  private void onDone(Batch batch) {
    if (!batch.futures.isEmpty()) {
      if (asynchronousFailure == null && batch.wanted > 0) {
        asynchronousFailure = batch.error;
      }
      unsettledBytes += batch.weight;
      unsettled.add(batch);
    }
    // A lone blocking call must not wake the idle callback thread.
    if (callerWaits || !unsettled.isEmpty()) {
      callerWaits = false;
      notifyAll();
    }
  }

  private void runCallbacks() {
    for (List<Batch> batches = List.of(); (batches = takeUnsettled(batches)) != null; ) {
      for (Batch batch : batches) {
        for (AppendFuture future : batch.futures) {
          Thread.interrupted(); // One callback's interrupt is not the next one's.
          future.settle();
        }
      }
    }
  }

  /** Returns null once the client is closed and all are settled. */
  private synchronized List<Batch> takeUnsettled(List<Batch> settled) {
    for (Batch batch : settled) {
      batch.futures.clear();
      unsettledBytes -= unsettled.remove().weight;
    }
    notifyAll();
    Thread.interrupted(); // Only closing ends this thread.
    waitUntil(() -> closed || !unsettled.isEmpty(), Time.NEVER);
    return closed && unsettled.isEmpty() ? null : List.copyOf(unsettled);
  }

  /** Follows every change: sends, and starts whatever the queue now waits for. */
  private void advance() {
    if (closed) {
      if (!busy && transport != null) {
        transport.close();
        transport = null;
      }
      return;
    }
    if (transport != null) {
      queue.send(transport);
    }
    if (!busy && (transport == null ? queue.hasUnsent() : needsPolling())) {
      busy = true;
      session.execute(transport == null ? this::connect : () -> drive(() -> true));
    }
    if (queue.nextDeadline < timerFiresAt) {
      timer.cancel(false);
      timerFiresAt = queue.nextDeadline;
      timer = connector.eventLoop.schedule(this::expire, Time.until(timerFiresAt), NANOSECONDS);
    }
  }

  private boolean needsPolling() {
    return transport != null && transport.isPolled() && queue.expectsAnswers();
  }

  /** For the thread that has been made the driver. It polls without the lock. */
  private void drive(BooleanSupplier goesOn) {
    while (true) {
      Transport.Answers answers = transport.await(DRIVE_SLICE);
      synchronized (this) {
        onAnswers(transport, answers);
        if (closed || !needsPolling() || !goesOn.getAsBoolean()) {
          busy = false;
          advance();
          return;
        }
      }
    }
  }

  private synchronized void onAnswers(Transport from, Transport.Answers answers) {
    try {
      if (from == transport) {
        answers.deliver(queue);
      }
    } catch (FirmlogException failure) {
      queue.requeue(failure);
      connector.route.leave(transport.endpoint(), failure);
      transport.close();
      transport = null;
      onConnectionFailure(failure);
    }
    advance();
  }

  private void onConnectionFailure(FirmlogException failure) {
    if (queue.setback == null) {
      backoff.reset();
    }
    queue.setback = Errors.blame(queue.setback, failure);
    nextAttempt = Time.in(backoff.next(connector.route.maxPause()));
    if (connector.route.isFinal(failure)) {
      queue.sweep(batch -> failure);
    }
  }

  /** What holds appends up, or null. A group's refusal stands until there is a better answer. */
  private FirmlogException obstacle() {
    return transport == null || Errors.isGroupRefusal(queue.setback) ? queue.setback : null;
  }

  private synchronized void expire() {
    timerFiresAt = Time.NEVER;
    FirmlogException late = Errors.timedOut(obstacle());
    long now = Time.now();
    queue.sweep(b -> b.deadline <= now && b.number <= b.lane.stoppedAt ? late : null);
    advance();
  }

  private void connect() {
    Transport opened = null;
    FirmlogException failure = null;
    try {
      connector.sleepUntil(nextAttempt, () -> false);
      opened = connector.openTransport(this::onAnswers);
    } catch (RuntimeException e) {
      failure = Errors.of(e, Reason.REASON_UNAVAILABLE);
    }
    synchronized (this) {
      busy = false;
      transport = opened;
      if (opened == null) {
        onConnectionFailure(failure);
      }
      advance();
    }
  }
}
