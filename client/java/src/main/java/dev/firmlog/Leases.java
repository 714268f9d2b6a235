package dev.firmlog;

import dev.firmlog.v1.Delivery;
import dev.firmlog.v1.Lease;
import dev.firmlog.v1.LeaseRefusal;
import dev.firmlog.v1.Reason;
import dev.firmlog.v1.Settlement;
import dev.firmlog.v1.Verdict;
import dev.firmlog.v1.WorkRequest;
import dev.firmlog.v1.WorkResponse;
import java.util.Collection;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;

/** What a worker holds, from delivery until it is settled or lost. Its worker's lock guards it. */
final class Leases {
  /** Of a message's extensions, and of its settlements. */
  private static final int MAX_ENTRIES = 2000;

  /** Room for the largest commit, which leaves room in 4 MiB for all the rest. */
  private static final int MAX_SETTLEMENT_BYTES = 3900 << 10;

  /** By token. */
  private final Map<Long, Job> held = new LinkedHashMap<>();

  // A job that is held is in one of these four. One that is lost may still be running.
  private final Set<Job> waiting = new LinkedHashSet<>();
  private final Map<Job, Thread> running = new HashMap<>();
  private final Map<Job, Settlement> unsent = new LinkedHashMap<>();
  private final Map<Job, Settlement> sent = new LinkedHashMap<>();

  private boolean stopping;

  /** The refusal that has stopped the worker, or null. */
  FirmlogException refusal;

  boolean isStopping() {
    return stopping;
  }

  /** Whether the worker has stopped, and has nothing left to settle. */
  boolean isDrained() {
    return stopping && held.isEmpty();
  }

  boolean hasUnsent() {
    return !unsent.isEmpty();
  }

  boolean hasUnanswered() {
    return hasUnsent() || !sent.isEmpty();
  }

  /** Releases what has not started, and what arrives from now on. */
  void stop() {
    stopping = true;
    releaseWaiting();
  }

  /** It stops, or every handler has outlived its lease and a record would wait in vain. */
  boolean takesNone(int concurrency) {
    return stopping
        || (running.size() >= concurrency && running.keySet().stream().allMatch(Job::isLeaseLost));
  }

  private void releaseWaiting() {
    waiting.forEach(job -> unsent.put(job, Settlements.release(job)));
    waiting.clear();
  }

  void accept(WorkResponse response, int concurrency) {
    response.getSettledList().forEach(this::forget);
    response.getRefusedList().forEach(this::refuse);
    for (Delivery delivery : response.getDeliveriesList()) {
      Job job = new Job(delivery);
      held.put(delivery.getToken(), job);
      waiting.add(job);
    }
    if (takesNone(concurrency)) {
      releaseWaiting();
    }
  }

  /** The next job, which now counts as running; null if there is none, or no room for it. */
  Job next(int concurrency) {
    if (waiting.isEmpty() || running.size() >= concurrency) {
      return null;
    }
    Job job = waiting.iterator().next();
    waiting.remove(job);
    running.put(job, null);
    return job;
  }

  /** Returns whether the calling thread should handle the job. If so, a loss interrupts it. */
  boolean begin(Job job) {
    running.put(job, Thread.currentThread());
    return !job.isLeaseLost();
  }

  void end(Job job, Settlement settlement) {
    running.remove(job);
    if (!job.isLeaseLost()) {
      unsent.put(job, settlement);
    }
  }

  /** Their call has ended, so that what it did not answer is to be sent again. */
  void resend() {
    unsent.putAll(sent);
    sent.clear();
  }

  /** Adds the settlements that fit and, if it {@code extend}s, all the leases with none sent. */
  void fill(WorkRequest.Builder request, boolean extend) {
    int bytes = 0;
    while (hasUnsent() && request.getSettlementsCount() < MAX_ENTRIES) {
      Job job = unsent.keySet().iterator().next();
      bytes += unsent.get(job).getSerializedSize();
      if (bytes > MAX_SETTLEMENT_BYTES) {
        break;
      }
      request.addSettlements(unsent.get(job));
      sent.put(job, unsent.remove(job));
    }
    Collection<Job> extended = extend ? held.values() : List.of();
    for (Job job : extended) {
      if (!sent.containsKey(job) && request.getHeldCount() < MAX_ENTRIES) {
        request.addHeld(
            Lease.newBuilder().setLsn(job.record().getLsn()).setToken(job.delivery.getToken()));
      }
    }
  }

  void forgetAll() {
    List.copyOf(held.keySet()).forEach(this::forget);
  }

  private void refuse(LeaseRefusal refused) {
    Job job = held.get(refused.getToken());
    Settlement settlement = sent.get(job);
    FirmlogException error = new FirmlogException(refused.getError(), null);
    if (job == null || error.reason() == Reason.REASON_LEASE_LOST) {
      forget(refused.getToken());
    } else if (settlement != null && settlement.hasCommit() && blamesOutputs(error)) {
      sent.remove(job);
      unsent.put(job, Settlements.retry(job, error.getMessage()));
    } else {
      refusal = refusal == null ? error : refusal;
      stop();
      if (settlement == null || settlement.getVerdict() == Verdict.VERDICT_RELEASE) {
        forget(refused.getToken()); // The call's end releases it, or else it runs out.
      } else {
        sent.remove(job);
        unsent.put(job, Settlements.release(job));
      }
    }
  }

  private static boolean blamesOutputs(FirmlogException error) {
    return switch (error.reason()) {
      case REASON_TOO_LARGE, REASON_INVALID_ARGUMENT, REASON_CONFLICT -> true;
      default -> false;
    };
  }

  /** Cancels its handler, if that still runs. */
  private void forget(long token) {
    Job job = held.remove(token);
    waiting.remove(job);
    unsent.remove(job);
    sent.remove(job);
    if (running.containsKey(job)) {
      job.loseLease();
      Thread thread = running.get(job);
      if (thread != null) {
        thread.interrupt();
      }
    }
  }
}
