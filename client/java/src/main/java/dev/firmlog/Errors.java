package dev.firmlog;

import com.google.common.base.Throwables;
import com.google.protobuf.InvalidProtocolBufferException;
import dev.firmlog.v1.Error;
import dev.firmlog.v1.Outcome;
import dev.firmlog.v1.Reason;
import dev.firmlog.v1.StatusDetails;
import io.grpc.Metadata;
import io.grpc.Status;
import java.security.cert.CertificateExpiredException;
import java.util.regex.Pattern;

/** Makes and classifies failures. */
final class Errors {
  private static final Metadata.Key<byte[]> DETAILS =
      Metadata.Key.of("grpc-status-details-bin", Metadata.BINARY_BYTE_MARSHALLER);
  private static final String ERROR_TYPE_URL = "type.googleapis.com/firmlog.v1.Error";

  /** What a daemon from before numbered batches says of one, over gRPC and on a ring. */
  private static final Pattern NUMBERING_UNKNOWN =
      Pattern.compile(
          "the batch has field 1[0-5], which this daemon does not know"
              + "|malformed submission: unknown flags");

  private Errors() {}

  static FirmlogException refusal(Reason reason, String message) {
    return make(reason, Outcome.OUTCOME_NOT_WRITTEN, message, null);
  }

  static FirmlogException invalid(String message) {
    return refusal(Reason.REASON_INVALID_ARGUMENT, message);
  }

  static FirmlogException invalid(String message, Throwable cause) {
    return make(Reason.REASON_INVALID_ARGUMENT, Outcome.OUTCOME_NOT_WRITTEN, message, cause);
  }

  /** {@code reason} is for a failure of another type. */
  static FirmlogException of(RuntimeException failure, Reason reason) {
    return failure instanceof FirmlogException own ? own : refusal(reason, failure.toString());
  }

  static FirmlogException lost(String message) {
    return make(Reason.REASON_UNAVAILABLE, Outcome.OUTCOME_UNKNOWN, message, null);
  }

  static FirmlogException wentSilent() {
    return lost("the daemon stopped answering");
  }

  static FirmlogException closed() {
    return refusal(Reason.REASON_CANCELLED, "the client was closed");
  }

  /** Also sets the thread's interrupt flag again. */
  static FirmlogException interrupted() {
    Thread.currentThread().interrupt();
    return refusal(Reason.REASON_CANCELLED, "the thread was interrupted");
  }

  /** {@code cause} is what has held the call up, or null. */
  static FirmlogException timedOut(FirmlogException cause) {
    if (isGroupRefusal(cause)) {
      return cause.withOutcome(false);
    }
    return refusal(
        Reason.REASON_DEADLINE_EXCEEDED,
        "no answer by the deadline" + (cause == null ? "" : ": " + cause.detail()));
  }

  /** Whether a failure to connect would only come back if it were retried. */
  static boolean isPermanent(FirmlogException failure) {
    return failure.reason() == Reason.REASON_PERMISSION_DENIED
        || failure.reason() == Reason.REASON_INVALID_ARGUMENT;
  }

  /** Whether a member of a group cannot serve just now. {@code failure} may be null. */
  static boolean isGroupRefusal(FirmlogException failure) {
    return failure != null
        && (failure.reason() == Reason.REASON_NOT_LEADER
            || failure.reason() == Reason.REASON_TOO_FEW_REPLICAS);
  }

  /** Whether a failure is the daemon's and not the call's, so that it may pass. */
  static boolean isOutage(FirmlogException failure) {
    return failure.reason() == Reason.REASON_UNAVAILABLE || isGroupRefusal(failure);
  }

  static boolean isLogGone(FirmlogException failure) {
    return failure.reason() == Reason.REASON_LOG_REPLACED
        || failure.reason() == Reason.REASON_LOG_NOT_FOUND;
  }

  /** Returns if a batch's refusal is null, or fails that batch alone. */
  static void throwIfSessionEnds(FirmlogException refusal) {
    if (refusal == null) {
      return;
    }
    if (isOutage(refusal)) {
      throw refusal;
    }
    if (refusal.reason() == Reason.REASON_INVALID_ARGUMENT
        && NUMBERING_UNKNOWN.matcher(refusal.detail()).lookingAt()) {
      throw invalid("the daemon is too old for this client: upgrade it first");
    }
  }

  /** Which of two failures in a row says best why a call is held up. The first may be null. */
  static FirmlogException blame(FirmlogException earlier, FirmlogException later) {
    if (isGroupRefusal(earlier) && !isGroupRefusal(later)) {
      return earlier; // It says more than a member that cannot be reached.
    }
    // A redirect only leads back to the leader that lacks replicas.
    boolean lacksReplicas = earlier != null && earlier.reason() == Reason.REASON_TOO_FEW_REPLICAS;
    return lacksReplicas && !later.leader().isEmpty() ? earlier : later;
  }

  /** The daemon's own error if it sent one, and otherwise the nearest to gRPC's status. */
  static FirmlogException fromGrpc(Status status, Metadata trailers) {
    Error sent = parse(trailers == null ? null : trailers.get(DETAILS));
    if (sent != null) {
      return new FirmlogException(sent, null);
    }
    Reason reason =
        switch (status.getCode()) {
          // A daemon that is stopping cancels calls, and a broken connection has no fixed code.
          case UNAVAILABLE, CANCELLED, UNKNOWN, INTERNAL -> Reason.REASON_UNAVAILABLE;
          case INVALID_ARGUMENT -> Reason.REASON_INVALID_ARGUMENT;
          case DATA_LOSS -> Reason.REASON_CORRUPT;
          case DEADLINE_EXCEEDED -> Reason.REASON_DEADLINE_EXCEEDED;
          case PERMISSION_DENIED, UNAUTHENTICATED -> Reason.REASON_PERMISSION_DENIED;
          default -> Reason.REASON_UNSPECIFIED;
        };
    String message =
        status.getDescription() == null ? status.getCode().name() : status.getDescription();
    // A second line lists Netty's handlers.
    message = message.replaceFirst("\nChannel Pipeline: .*", "");
    Throwable cause = status.getCause();
    if (cause != null && cause.getMessage() != null) {
      // Netty goes on to dump what it could not read as TLS.
      message += ": " + cause.getMessage().replaceFirst("(TLS record): \\p{XDigit}+", "$1");
      if (Throwables.getRootCause(cause) instanceof CertificateExpiredException) {
        message += ": its certificate has expired";
      }
    }
    return make(reason, Outcome.OUTCOME_UNKNOWN, message, cause);
  }

  private static Error parse(byte[] details) {
    if (details == null) {
      return null;
    }
    try {
      for (StatusDetails.Detail detail : StatusDetails.parseFrom(details).getDetailsList()) {
        if (detail.getTypeUrl().equals(ERROR_TYPE_URL)) {
          return Error.parseFrom(detail.getValue());
        }
      }
      return null;
    } catch (InvalidProtocolBufferException e) {
      return null; // A proxy's, perhaps. The status still says something.
    }
  }

  private static FirmlogException make(
      Reason reason, Outcome outcome, String message, Throwable cause) {
    return new FirmlogException(
        Error.newBuilder().setReason(reason).setOutcome(outcome).setMessage(message).build(),
        cause);
  }
}
