package dev.firmlog;

import dev.firmlog.v1.Outcome;
import dev.firmlog.v1.Reason;
import java.util.Locale;

/** Any failure of a call: why it failed, and whether it may still have taken effect. */
public final class FirmlogException extends RuntimeException {
  private static final long serialVersionUID = 1;

  private final dev.firmlog.v1.Error error;

  FirmlogException(dev.firmlog.v1.Error error, Throwable cause) {
    super(null, cause);
    this.error = error;
  }

  /** Why the call failed. {@code UNRECOGNIZED} is a reason from a newer daemon. */
  public Reason reason() {
    return error.getReason();
  }

  /** {@code OUTCOME_NOT_WRITTEN} if the call certainly changed nothing, else {@code _UNKNOWN}. */
  public Outcome outcome() {
    return mayBeWritten() ? Outcome.OUTCOME_UNKNOWN : Outcome.OUTCOME_NOT_WRITTEN;
  }

  /** Whether the outcome is unknown. */
  public boolean mayBeWritten() {
    return error.getOutcome() != Outcome.OUTCOME_NOT_WRITTEN;
  }

  /** The real LSN, token or limit; each {@link Reason} says which. */
  public long actual() {
    return error.getActual();
  }

  /** The end of the damaged range, for {@code REASON_CORRUPT}. */
  public long actualEnd() {
    return error.getActualEnd();
  }

  /** The leader's address, for {@code REASON_NOT_LEADER}. Empty if it is not known. */
  public String leader() {
    return error.getLeader();
  }

  /** The message without the reason and the outcome. */
  public String detail() {
    return error.getMessage();
  }

  @Override
  public String getMessage() {
    return "%s (%s, %s)"
        .formatted(
            detail(),
            reason().name().replace("REASON_", "").toLowerCase(Locale.ROOT),
            mayBeWritten() ? "outcome unknown" : "not written");
  }

  FirmlogException withOutcome(boolean mayBeWritten) {
    Outcome outcome = mayBeWritten ? Outcome.OUTCOME_UNKNOWN : Outcome.OUTCOME_NOT_WRITTEN;
    return new FirmlogException(error.toBuilder().setOutcome(outcome).build(), getCause());
  }

  /** With the caller's stack. Try-with-resources also cannot take one exception twice. */
  FirmlogException copy() {
    return new FirmlogException(error, getCause());
  }
}
