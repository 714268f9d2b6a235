package dev.firmlog;

import java.util.Objects;

/** How {@link FirmlogClient#work} takes records. Immutable; start from {@link #DEFAULT}. */
public final class WorkOptions {
  public static final WorkOptions DEFAULT = new WorkOptions(1, 0, false, "");

  final int concurrency;
  final int prefetch;
  final boolean untilEmpty;
  final String name;

  private WorkOptions(int concurrency, int prefetch, boolean untilEmpty, String name) {
    this.concurrency = concurrency;
    this.prefetch = prefetch;
    this.untilEmpty = untilEmpty;
    this.name = name;
  }

  /** How many handlers run at once. The default is 1. With the prefetch, it is at most 1,000. */
  public WorkOptions withConcurrency(int handlers) {
    return new WorkOptions(handlers, prefetch, untilEmpty, name);
  }

  /** How many more records are held ready for the handlers. The default is 0. */
  public WorkOptions withPrefetch(int records) {
    return new WorkOptions(concurrency, records, untilEmpty, name);
  }

  /** Whether to return once the queue has nothing unfinished. */
  public WorkOptions withUntilEmpty(boolean returns) {
    return new WorkOptions(concurrency, prefetch, returns, name);
  }

  /** The worker's name among pending records. Empty, the default, means the host and the pid. */
  public WorkOptions withName(String worker) {
    return new WorkOptions(
        concurrency, prefetch, untilEmpty, Objects.requireNonNull(worker, "name"));
  }
}
