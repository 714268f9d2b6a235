package dev.firmlog;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import dev.firmlog.v1.Reason;
import io.grpc.Context;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.time.temporal.ChronoUnit;
import java.util.Arrays;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;

/** Interrupts, closing, and what a client leaves behind. */
class LifecycleTest extends DaemonTestBase {
  @OnBothTransports
  void anInterruptEndsASentAppendAsUnknownAndStopsItsWriter(String transport) throws Exception {
    connect(transport);
    LogWriter writer = client.openWriter(LOG);
    daemon.pause();
    assertTrue(interrupt(() -> writer.append(bytes("unknown")), "await").mayBeWritten());
    daemon.resume();
    assertFails(Reason.REASON_ABORTED, () -> writer.append(bytes("aborted")));
    client.append(LOG, bytes("last"));
    assertEquals(List.of("first", "unknown", "last"), bodies());
  }

  @Test
  void anInterruptEndsOtherCalls() throws Exception {
    connect("unix");
    assertFalse(interrupt(() -> client.follow(LOG, 2).iterator().next(), "take").mayBeWritten());
    daemon.pause();
    assertFalse(interrupt(client::getInfo, "blockingUnaryCall").mayBeWritten());
    daemon.kill();
    assertFalse(interrupt(() -> client.describeLog(LOG), "sleepUntil").mayBeWritten());
  }

  @OnBothTransports
  void closingFlushesAndThenEndsEverything(String transport) throws IOException {
    connect(transport);
    LogReader reader = client.follow(LOG, 0);
    assertEquals(1, reader.iterator().next().getLsn());
    LogWriter writer = client.openWriter(LOG);
    CompletableFuture<AppendResult> pending = writer.appendAsync(bytes("flushed"));
    client.close();
    assertEquals(2, pending.getNow(null).lastLsn());

    await(() -> clientThreads() == 0);
    assertFails(Reason.REASON_CANCELLED, reader::nextBatch);
    reader.close();
    assertFails(Reason.REASON_CANCELLED, writer.appendAsync(bytes("late")));
    assertFails(Reason.REASON_CANCELLED, client::getInfo);
  }

  @OnBothTransports
  void closingWithALimitCancelsWhatIsUnanswered(String transport) throws Exception {
    connect(transport);
    daemon.pause();
    CompletableFuture<AppendResult> pending = client.appendAsync(LOG, bytes("unknown"));
    assertFails(Reason.REASON_CANCELLED, () -> client.close(Duration.ofMillis(20)));
    assertTrue(assertFails(Reason.REASON_CANCELLED, pending).mayBeWritten());
  }

  @Test
  void aWriterThatFailsInTryWithResourcesThrowsItsFailure() {
    connect("tcp");
    LogWriter deposed = client.openWriter(LOG);
    long token = client.fence(LOG).getFenceToken();
    FirmlogException failure =
        assertFails(
            Reason.REASON_FENCED,
            () -> {
              try (deposed) {
                deposed.append(bytes("refused"));
              }
            });
    assertEquals(token, failure.actual());

    LogWriter writer = client.openWriter(LOG, WriterOptions.DEFAULT.withFenceToken(token));
    writer.close();
    assertFails(Reason.REASON_CANCELLED, () -> writer.append(bytes("late")));
    writer.close();
  }

  @Test
  void clientsLeaveNoThreadsOrDescriptors() throws IOException {
    connect("ring");
    client.close();
    await(() -> clientThreads() == 0);
    long before = descriptors();
    for (int i = 0; i < 30; i++) {
      try (FirmlogClient other =
          FirmlogClient.connect(daemon.address(List.of("tcp", "unix", "ring").get(i % 3)))) {
        other.appendAsync(LOG, bytes("x"));
        other.follow(LOG, 0).nextBatch();
      }
      assertThrows(FirmlogException.class, () -> FirmlogClient.connect(daemon.address("unix") + 2));
    }
    await(() -> clientThreads() == 0);
    assertTrue(descriptors() < before + 10);
    assertFalse(Files.readString(Path.of("/proc/self/maps")).contains("memfd:firmlog"));
  }

  @Test
  void callsOutliveTheGrpcContextOfTheirCaller() {
    connect("tcp");
    try (Context.CancellableContext context = Context.current().withCancellation()) {
      context.cancel(null);
      context.run(() -> assertEquals(List.of("first"), bodies()));
      context.run(() -> client.createLog("other"));
    }
  }

  @OnBothTransports
  void theLongestTimeoutDoesNotOverflow(String transport) {
    connect(transport, ClientOptions.DEFAULT.withTimeout(ChronoUnit.FOREVER.getDuration()));
    assertEquals(List.of("first"), bodies());
  }

  /** Interrupts {@code call} once it is in {@code method}, and returns how it was cancelled. */
  private static FirmlogException interrupt(Runnable call, String method) {
    CompletableFuture<Boolean> flag = new CompletableFuture<>();
    Thread[] thread = new Thread[1];
    CompletableFuture<Void> done =
        CompletableFuture.runAsync(
            () -> {
              try {
                call.run();
              } finally {
                flag.complete(Thread.interrupted());
              }
            },
            body -> (thread[0] = new Thread(body)).start());
    await(
        () ->
            Arrays.stream(thread[0].getStackTrace())
                .anyMatch(frame -> frame.getMethodName().equals(method)));
    thread[0].interrupt();
    assertTrue(flag.join());
    return assertFails(Reason.REASON_CANCELLED, done);
  }

  private static long clientThreads() {
    return Thread.getAllStackTraces().keySet().stream()
        .filter(thread -> thread.getName().startsWith("firmlog-"))
        .count();
  }

  private static long descriptors() throws IOException {
    try (Stream<Path> open = Files.list(Path.of("/proc/self/fd"))) {
      return open.count();
    }
  }
}
