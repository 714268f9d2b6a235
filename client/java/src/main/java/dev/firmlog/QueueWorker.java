package dev.firmlog;

import com.google.common.util.concurrent.Uninterruptibles;
import com.google.protobuf.ByteString;
import dev.firmlog.v1.LeaseRefusal;
import dev.firmlog.v1.LogServiceGrpc;
import dev.firmlog.v1.Reason;
import dev.firmlog.v1.Settlement;
import dev.firmlog.v1.WorkRequest;
import dev.firmlog.v1.WorkResponse;
import dev.firmlog.v1.Worker;
import io.grpc.ClientCall;
import io.grpc.Metadata;
import io.grpc.Status;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.security.SecureRandom;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.RejectedExecutionException;
import java.util.concurrent.ThreadFactory;
import java.util.concurrent.ThreadPoolExecutor;
import java.util.concurrent.TimeUnit;

/**
 * One run of the loop under "Working a queue" in docs/writing-a-client.md. The thread that runs it
 * connects and sends, the event loop receives, and a pool runs the handlers.
 */
final class QueueWorker {
  private static final int MAX_CAPACITY = 1000;

  private final Connector connector;
  private final long timeout;
  private final JobHandler handler;
  private final WorkOptions options;
  private final Thread owner = Thread.currentThread();
  private final ThreadPoolExecutor pool;

  /** The owner's flag is kept here until the end, or it would cancel every attempt to connect. */
  private boolean interrupted;

  // `this` guards the rest.
  private final Leases leases = new Leases();

  /** It has the ids once any call has been answered. */
  private final Worker.Builder worker;

  private long extensionPeriod = Time.NEVER;
  private long giveUp = Time.NEVER;

  QueueWorker(
      Connector connector,
      long timeout,
      Worker.Builder worker,
      JobHandler handler,
      WorkOptions options) {
    if (options.concurrency < 1
        || options.prefetch < 0
        || options.prefetch > MAX_CAPACITY - options.concurrency) {
      throw Errors.invalid(
          "concurrency must be at least 1, prefetch at least 0, and their sum at most 1000");
    }
    this.connector = connector;
    this.timeout = timeout;
    this.handler = handler;
    this.options = options;
    byte[] id = new byte[16];
    new SecureRandom().nextBytes(id);
    this.worker =
        worker
            .setId(ByteString.copyFrom(id))
            .setName(options.name.isEmpty() ? defaultName() : options.name)
            .setUntilEmpty(options.untilEmpty);
    int size = options.concurrency;
    ThreadFactory threads = body -> Connector.daemonThread(body, "handler");
    pool =
        new ThreadPoolExecutor(
            size, size, 0, TimeUnit.SECONDS, new LinkedBlockingQueue<>(), threads);
  }

  /** On the thread that made it. No handler is running once it has ended. */
  void run() {
    FirmlogException failure = null;
    try {
      pool.prestartAllCoreThreads(); // So that the caller learns if there cannot be so many.
      callUntilOver();
    } catch (FirmlogException e) {
      failure = e;
    } finally {
      synchronized (this) {
        leases.forgetAll();
      }
      pool.shutdown();
      Uninterruptibles.awaitTerminationUninterruptibly(pool);
      if (interrupted) {
        owner.interrupt();
      }
    }
    failure = leases.refusal == null ? failure : leases.refusal;
    if (failure != null) {
      throw failure.copy();
    }
  }

  private void callUntilOver() {
    FirmlogException cause = null;
    Time.Backoff backoff = new Time.Backoff();
    while (true) {
      long deadline;
      synchronized (this) {
        noteInterrupt();
        if (leases.isDrained()) {
          return;
        }
        deadline = updateGiveUp(isNew() || leases.isStopping());
      }
      if (Time.now() >= deadline) {
        throw Errors.timedOut(cause);
      }
      Call call = null;
      try {
        connector.pause(backoff, deadline, () -> false);
        call = new Call(connector.getLink(deadline));
        call.carry();
        return;
      } catch (FirmlogException e) {
        if (e.reason() == Reason.REASON_CANCELLED && owner.isInterrupted()) {
          continue;
        }
        if (e.reason() == Reason.REASON_DEADLINE_EXCEEDED) {
          throw Errors.timedOut(cause).withOutcome(e.mayBeWritten());
        }
        if (!connector.reroute(call == null ? null : call.link, e)) {
          throw e;
        }
        if (call != null && call.answered) {
          cause = null;
          backoff.reset();
          backoff.next(0); // Skips the pause of 0, in case every call fails once it has opened.
        }
        cause = cause == null || Time.now() < deadline ? Errors.blame(cause, e) : cause;
      }
    }
  }

  private boolean isNew() {
    return extensionPeriod == Time.NEVER;
  }

  private void noteInterrupt() {
    if (Thread.interrupted()) {
      interrupted = true;
      leases.stop();
    }
  }

  /** The timeout runs while the worker's patience {@code isLimited}, and any answer restarts it. */
  private long updateGiveUp(boolean isLimited) {
    giveUp = isLimited ? Math.min(giveUp, Time.in(timeout)) : Time.NEVER;
    return giveUp;
  }

  private void startHandlers() {
    if (owner.isInterrupted()) {
      leases.stop(); // The owner may not have woken yet.
    }
    for (Job next; (next = leases.next(options.concurrency)) != null; ) {
      Job job = next;
      pool.execute(() -> handle(job));
    }
    notifyAll();
  }

  private void handle(Job job) {
    Settlement settlement = Settlements.release(job);
    try {
      boolean wanted;
      synchronized (this) {
        wanted = leases.begin(job);
      }
      settlement = wanted ? Settlements.handle(job, handler) : settlement;
    } finally {
      synchronized (this) {
        leases.end(job, settlement);
        startHandlers();
      }
    }
  }

  private static String defaultName() {
    String host;
    try {
      // InetAddress would ask a name server.
      host = Files.readAllLines(Path.of("/proc/sys/kernel/hostname")).get(0);
    } catch (IOException e) {
      host = System.getenv().getOrDefault("HOSTNAME", "localhost");
    }
    return host + ":" + ProcessHandle.current().pid();
  }

  /** One Work call. The worker's lock guards it. */
  private final class Call extends ClientCall.Listener<WorkResponse> {
    final Link link;
    boolean answered;

    /** As last sent; -1 before the first message. */
    private int capacity = -1;

    private long extendAt;
    private boolean closing;
    private boolean ended;
    private FirmlogException failure;

    Call(Link link) {
      this.link = link;
    }

    /** Returns if the loop is over, and releases the link in any case. */
    void carry() {
      ClientCall<WorkRequest, WorkResponse> call = link.newCall(LogServiceGrpc.getWorkMethod());
      try {
        call.start(this, new Metadata());
        call.request(Integer.MAX_VALUE);
        for (WorkRequest request; (request = awaitRequest()) != null; ) {
          call.sendMessage(request);
        }
        call.halfClose();
        awaitRequest();
      } catch (RejectedExecutionException e) {
        throw Errors.closed();
      } finally {
        synchronized (QueueWorker.this) {
          ended = true;
          leases.resend();
        }
        try {
          call.cancel("the worker has left the call", null);
        } catch (RejectedExecutionException e) {
          // The client is closed, and has ended every call.
        }
        link.release();
      }
    }

    /** Returns null when it is time to close this side, and from then on at the call's good end. */
    private WorkRequest awaitRequest() {
      synchronized (QueueWorker.this) {
        for (noteInterrupt(); !ended; noteInterrupt()) {
          boolean isOwed = !answered || closing || leases.hasUnanswered();
          if (Time.now() >= updateGiveUp(isNew() || (leases.isStopping() && isOwed))) {
            throw Errors.timedOut(null).withOutcome(leases.hasUnanswered());
          }
          int wanted =
              leases.takesNone(options.concurrency) ? 0 : options.concurrency + options.prefetch;
          boolean extend = Time.now() >= extendAt;
          if (!closing && (extend || capacity != wanted || leases.hasUnsent())) {
            return nextRequest(wanted, extend);
          }
          if (!closing && leases.isDrained()) {
            closing = true;
            return null;
          }
          try {
            TimeUnit.NANOSECONDS.timedWait(
                QueueWorker.this, Time.until(closing ? giveUp : Math.min(extendAt, giveUp)));
          } catch (InterruptedException e) {
            owner.interrupt();
          }
        }
        if (failure != null) {
          throw failure;
        }
        return null;
      }
    }

    private WorkRequest nextRequest(int wanted, boolean extend) {
      WorkRequest.Builder request = WorkRequest.newBuilder();
      if (capacity < 0) {
        request.setWorker(worker);
      }
      if (capacity != wanted) {
        request.setCapacity(wanted);
      }
      capacity = wanted;
      extendAt = extend ? Time.in(extensionPeriod) : extendAt;
      leases.fill(request, extend);
      return request.build();
    }

    @Override
    public void onMessage(WorkResponse response) {
      link.heard();
      synchronized (QueueWorker.this) {
        if (ended) {
          return;
        }
        for (LeaseRefusal refused : response.getRefusedList()) {
          FirmlogException error = new FirmlogException(refused.getError(), null);
          if (Errors.isOutage(error)) {
            end(error); // The next call settles all of this, or has it delivered again.
            return;
          }
        }
        if (!answered) {
          worker.setLogId(response.getLogId()).setQueueId(response.getQueueId());
        }
        answered = true;
        giveUp = Time.NEVER;
        if (response.getLeaseMillis() != 0) {
          extensionPeriod = response.getLeaseMillis() * Time.MILLISECOND / 3;
          extendAt = 0; // The leases so far may be shorter than that.
        }
        leases.accept(response, options.concurrency);
        startHandlers();
      }
    }

    @Override
    public void onClose(Status status, Metadata trailers) {
      synchronized (QueueWorker.this) {
        if (!status.isOk()) {
          end(link.explain(status, trailers));
        } else {
          end(closing || options.untilEmpty ? null : Errors.lost("the daemon ended the call"));
        }
      }
    }

    private void end(FirmlogException cause) {
      failure = ended ? failure : cause;
      ended = true;
      QueueWorker.this.notifyAll();
    }
  }
}
