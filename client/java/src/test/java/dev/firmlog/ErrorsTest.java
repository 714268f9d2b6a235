package dev.firmlog;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import dev.firmlog.v1.Reason;
import io.grpc.Metadata;
import io.grpc.Status;
import org.junit.jupiter.api.Test;

class ErrorsTest {
  @Test
  void aStatusWithNoErrorGetsTheNearestReason() {
    assertNearest(Reason.REASON_INVALID_ARGUMENT, Status.INVALID_ARGUMENT);
    assertNearest(Reason.REASON_CORRUPT, Status.DATA_LOSS);
    assertNearest(Reason.REASON_UNAVAILABLE, Status.UNAVAILABLE);
    assertNearest(Reason.REASON_PERMISSION_DENIED, Status.UNAUTHENTICATED);
    assertNearest(Reason.REASON_UNSPECIFIED, Status.NOT_FOUND);
  }

  private static void assertNearest(Reason reason, Status status) {
    FirmlogException failure = Errors.fromGrpc(status, new Metadata());
    assertEquals(reason, failure.reason());
    assertTrue(failure.mayBeWritten());
  }
}
