package dev.firmlog;

import dev.firmlog.v1.Verdict;
import java.time.Duration;
import java.util.Objects;

/** What a {@link JobHandler} throws to choose the fate of a record that it has not finished. */
public final class NotDone extends RuntimeException {
  private static final long serialVersionUID = 1;
  private static final long MAX_DELAY_MILLIS = Duration.ofDays(1).toMillis();

  final Verdict verdict;
  final long delayMillis;

  private NotDone(Verdict verdict, String reason, long delayMillis) {
    super(Objects.requireNonNull(reason, "reason"));
    this.verdict = verdict;
    this.delayMillis = delayMillis;
  }

  /** A failed attempt, with a delay in place of the queue's back-off. It is cut to a day. */
  public static NotDone retryAfter(Duration delay, String reason) {
    long millis = Math.min(Time.nanos(delay) / Time.MILLISECOND, MAX_DELAY_MILLIS);
    return new NotDone(Verdict.VERDICT_RETRY, reason, millis);
  }

  /** The record was not tried. It comes again at once, and no attempt is used. */
  public static NotDone release() {
    return new NotDone(Verdict.VERDICT_RELEASE, "", 0);
  }

  /** The record can never succeed. It goes to the dead-letter log or, without one, is kept. */
  public static NotDone reject(String reason) {
    return new NotDone(Verdict.VERDICT_REJECT, reason, 0);
  }
}
