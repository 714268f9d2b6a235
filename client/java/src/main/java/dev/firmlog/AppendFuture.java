package dev.firmlog;

import dev.firmlog.v1.Reason;
import java.util.concurrent.CancellationException;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;

/** One call's share of a batch. Only an asynchronous call's is handed out, and completed. */
final class AppendFuture extends CompletableFuture<AppendResult> {
  final Batch batch;
  private final Pipeline pipeline;
  private final int offset;
  private final int count;

  /** The caller, who blocks, has been made the driver. */
  boolean drives;

  /** For the last {@code count} records that the batch has now. */
  AppendFuture(Pipeline pipeline, Batch batch, int count) {
    this.pipeline = pipeline;
    this.batch = batch;
    this.offset = batch.count - count;
    this.count = count;
  }

  /** The batch must be stored. */
  AppendResult result() {
    AppendResult whole = batch.result;
    long first = whole.firstLsn() + offset;
    return new AppendResult(
        first, first + count - 1, whole.timeUnixNanos(), whole.duplicate(), whole.logId());
  }

  /** The batch must be done. Runs the caller's callbacks. */
  void settle() {
    if (batch.error == null) {
      complete(result());
    } else {
      completeExceptionally(batch.error);
    }
  }

  @Override
  public boolean cancel(boolean mayInterruptIfRunning) {
    // Unlike the inherited method, this is true only once.
    if (completeExceptionally(new CancellationException())) {
      pipeline.abandon(batch, Errors.refusal(Reason.REASON_CANCELLED, "the append was cancelled"));
    }
    return isCancelled();
  }

  @Override
  public AppendResult join() {
    boolean interrupted = false;
    for (boolean waited = false; !waited; ) {
      try {
        settleHere(Time.NEVER);
        waited = true;
      } catch (InterruptedException e) {
        interrupted = true;
      }
    }
    if (interrupted) {
      Thread.currentThread().interrupt();
    }
    return super.join();
  }

  @Override
  public AppendResult get() throws InterruptedException, ExecutionException {
    settleHere(Time.NEVER);
    return super.get();
  }

  @Override
  public AppendResult get(long timeout, TimeUnit unit)
      throws InterruptedException, ExecutionException, TimeoutException {
    long nanos = unit.toNanos(timeout);
    return super.get(settleHere(nanos) ? 0 : nanos, TimeUnit.NANOSECONDS);
  }

  /**
   * Completes this on a thread that waits for it, if the answer is here, which saves a hand-off. A
   * callback that waits must do so in any case, being on the only other thread that would. Returns
   * whether that took the place of the wait.
   */
  private boolean settleHere(long nanos) throws InterruptedException {
    if (isDone() || !(batch.done() || pipeline.inCallback())) {
      return false;
    }
    if (batch.answered.await(nanos, TimeUnit.NANOSECONDS)) {
      settle();
    }
    return true;
  }
}
