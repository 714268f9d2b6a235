package dev.firmlog;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertTrue;

import com.google.protobuf.ByteString;
import dev.firmlog.v1.PendingRecord;
import dev.firmlog.v1.QueueSettings;
import dev.firmlog.v1.Reason;
import dev.firmlog.v1.Record;
import java.time.Duration;
import java.util.Collections;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.atomic.AtomicInteger;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;

/** What the conformance suite cannot see of a handler loop: its threads and their flags. */
class WorkerTest extends DaemonTestBase {
  private static final String QUEUE = "queue";
  private static final String OUT = "out";
  private static final WorkOptions UNTIL_EMPTY = WorkOptions.DEFAULT.withUntilEmpty(true);

  @BeforeEach
  void makeThreeInputs() {
    connect("tcp");
    client.append(LOG, Collections.nCopies(2, Record.getDefaultInstance()));
    client.createLog(OUT);
    client.createQueue(LOG, QUEUE, QueueSettings.newBuilder().setBackoffMillis(1).build());
  }

  @AfterEach
  void noHandlerThreadIsLeft() {
    await(
        () ->
            Thread.getAllStackTraces().keySet().stream()
                .noneMatch(thread -> thread.getName().equals("firmlog-handler")));
  }

  @Test
  void anInterruptSparesTheHandlerAndStaysSet() {
    Thread caller = Thread.currentThread();
    AtomicInteger calls = new AtomicInteger();
    JobHandler handler =
        job -> {
          calls.incrementAndGet();
          caller.interrupt();
          await(() -> client.describeQueue(LOG, QUEUE).getLeased() == 1);
          return List.of(new Output(OUT, job.record()));
        };
    client.work(LOG, QUEUE, handler, WorkOptions.DEFAULT.withPrefetch(2));
    assertTrue(Thread.interrupted());
    assertEquals(1, calls.get());
    assertEquals(2, client.describeLog(OUT).getNextLsn());
    assertEquals(0, client.describeQueue(LOG, QUEUE).getLeased());
  }

  @Test
  void aThreadThatWasInterruptedBeforeTakesNothing() {
    Thread.currentThread().interrupt();
    client.work(LOG, QUEUE, job -> List.of());
    assertTrue(Thread.interrupted());
    assertEquals(3, client.describeQueue(LOG, QUEUE).getBacklog());
  }

  @Test
  void closingTheClientInterruptsTheHandlersAndWaitsForThem() throws InterruptedException {
    CountDownLatch started = new CountDownLatch(3);
    AtomicInteger told = new AtomicInteger();
    JobHandler handler =
        job -> {
          started.countDown();
          try {
            Thread.sleep(Long.MAX_VALUE);
          } catch (InterruptedException e) {
            Thread.sleep(50); // Tidying up, which the loop must wait for.
            told.addAndGet(job.isLeaseLost() ? 1 : 0);
          }
          return List.of();
        };
    CompletableFuture<Void> loop =
        CompletableFuture.runAsync(
            () -> client.work(LOG, QUEUE, handler, WorkOptions.DEFAULT.withConcurrency(3)));
    started.await();
    client.close();
    assertFails(Reason.REASON_CANCELLED, loop);
    assertEquals(3, told.get());
    assertFails(Reason.REASON_CANCELLED, () -> client.work(LOG, QUEUE, handler));
  }

  @Test
  void aStopGivesUpOnAFrozenDaemon() {
    Thread caller = Thread.currentThread();
    JobHandler handler =
        job -> {
          daemon.pause();
          caller.interrupt();
          return List.of();
        };
    FirmlogClient brief = client.withTimeout(Duration.ofSeconds(2));
    FirmlogException failure =
        assertFails(Reason.REASON_DEADLINE_EXCEEDED, () -> brief.work(LOG, QUEUE, handler));
    assertTrue(failure.mayBeWritten());
    assertTrue(Thread.interrupted());
  }

  @Test
  void whateverAHandlerDoesWrongIsARetry() {
    AtomicBoolean inherited = new AtomicBoolean();
    JobHandler handler =
        job -> {
          inherited.compareAndSet(false, Thread.currentThread().isInterrupted());
          Thread.currentThread().interrupt();
          return switch (job.attempt()) {
            case 1 -> throw new StackOverflowError("x".repeat(5 << 20));
            case 2 -> null;
            case 3 -> Collections.nCopies(32769, new Output(OUT, job.record()));
            default -> List.of();
          };
        };
    client.work(LOG, QUEUE, handler, UNTIL_EMPTY);
    assertFalse(inherited.get());
    assertFalse(Thread.interrupted());
    assertEquals(9, client.describeQueue(LOG, QUEUE).getRetries());
  }

  @Test
  void largeOutputsThatAreReadyTogetherTakeSeveralMessages() {
    Record large = Record.newBuilder().setBody(ByteString.copyFrom(new byte[1 << 20])).build();
    CountDownLatch together = new CountDownLatch(3);
    JobHandler handler =
        job -> {
          together.countDown();
          together.await();
          return Collections.nCopies(3, new Output(OUT, large));
        };
    client.work(LOG, QUEUE, handler, UNTIL_EMPTY.withConcurrency(3));
    assertEquals(10, client.describeLog(OUT).getNextLsn());
  }

  @Test
  void aDelayIsCutToADay() {
    Thread caller = Thread.currentThread();
    client.work(
        LOG,
        QUEUE,
        job -> {
          caller.interrupt();
          throw NotDone.retryAfter(Duration.ofDays(400_000), "much later");
        });
    assertTrue(Thread.interrupted());
    PendingRecord first = client.listPending(LOG, QUEUE).get(0);
    assertEquals("much later", first.getError().toStringUtf8());
    assertEquals(1, Math.round(first.getDueInNanos() / (double) Duration.ofDays(1).toNanos()));
  }
}
