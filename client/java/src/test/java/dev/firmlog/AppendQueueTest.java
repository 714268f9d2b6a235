package dev.firmlog;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import dev.firmlog.v1.Reason;
import java.util.ArrayList;
import java.util.List;
import org.junit.jupiter.api.Test;

/** The rules that would take minutes, or another daemon, to show from outside. */
class AppendQueueTest {
  private static final AppendOptions CONDITION = AppendOptions.NONE.withExpectedNextLsn(1);

  private final AppendQueue queue = new AppendQueue(true, batch -> {});
  private final Lane independent = new Lane("log", 0, null, 0);
  private final List<Transport.Attempt> sent = new ArrayList<>();

  @Test
  void theWindowMovesWithTheOldestAnswer() {
    accept(independent, 3000);
    assertEquals(2048, sent.size());
    queue.onAnswer(new AppendResult(1, 1, 0, false, 7), List.of(), null);
    queue.send(new Recorder());
    assertEquals(2049, sent.size());
    assertEquals(2, sent.get(2048).answeredBelow());
  }

  @Test
  void aWriterThatWasGivenItsSequenceHasTheProducersWindow() {
    accept(new Lane("log", 1, WriterOptions.DEFAULT.withProducer("p").withSequence(5), 5), 100);
    assertEquals(64, sent.size());
    assertEquals(68, sent.get(63).batch().sequence);
    assertEquals(63, sent.get(63).batch().afterBatch);
  }

  @Test
  void callsBehindManyBatchesMergeUnlessTheyAreToManyLogs() {
    for (int i = 0; i < 200; i++) {
      queue.accept(independent, Packed.of(new byte[0]), AppendOptions.NONE, Time.NEVER);
      queue.send(new Recorder());
    }
    assertEquals(64, sent.size());
    for (int i = 0; i < 200; i++) {
      queue.accept(
          new Lane("log" + i, 0, null, 0), Packed.of(new byte[0]), AppendOptions.NONE, Time.NEVER);
      queue.send(new Recorder());
    }
    assertEquals(136, sent.get(64).batch().count);
    assertEquals(65 + 200 - 16, sent.size());
  }

  @Test
  void onlyANamedWritersBatchStaysInDoubtPastFourMinutes() {
    accept(independent, 1);
    accept(new Lane("log", 1, WriterOptions.DEFAULT.withProducer("p"), 1), 1);
    queue.requeue(Errors.wentSilent());
    assertTrue(sent.get(0).batch().deadline <= Time.in(240 * Time.SECOND));
    assertEquals(Time.NEVER, sent.get(1).batch().deadline);
    queue.send(new Recorder());
    assertEquals(
        List.of(false, false, true, true), sent.stream().map(Transport.Attempt::resent).toList());
  }

  @Test
  void aHostThatWasSuspendedForFourMinutesResendsOnlyANamedWritersBatch() {
    accept(new Lane("log", 1, WriterOptions.DEFAULT, 1), 2);
    accept(new Lane("log", 1, WriterOptions.DEFAULT.withProducer("p"), 1), 1);
    queue.requeue(Errors.wentSilent());
    List<Batch> batches = sent.stream().map(Transport.Attempt::batch).toList();
    for (Batch batch : batches) {
      batch.firstSent = new Time.Moment(Time.now(), System.currentTimeMillis() - 240_000);
    }
    sent.clear();
    queue.send(new Recorder());
    assertEquals(batches.subList(2, 3), sent.stream().map(Transport.Attempt::batch).toList());
    assertEquals(Reason.REASON_DEADLINE_EXCEEDED, batches.get(0).error.reason());
    assertEquals(Reason.REASON_ABORTED, batches.get(1).error.reason());
    assertTrue(batches.get(0).error.mayBeWritten() && batches.get(1).error.mayBeWritten());
  }

  @Test
  void anOldDaemonEndsTheSessionAndOtherRefusalsDoNot() {
    accept(independent, 2);
    refuse("bad log name");
    assertTrue(sent.get(0).batch().done());
    for (String message :
        List.of(
            "the batch has field 10, which this daemon does not know: it may be older",
            "malformed submission: unknown flags")) {
      FirmlogException failure = assertThrows(FirmlogException.class, () -> refuse(message));
      assertEquals(Reason.REASON_INVALID_ARGUMENT, failure.reason());
      assertEquals("the daemon is too old for this client: upgrade it first", failure.detail());
      assertFalse(failure.mayBeWritten());
    }
  }

  private void accept(Lane lane, int batches) {
    for (int i = 0; i < batches; i++) {
      queue.accept(lane, Packed.of(new byte[0]), CONDITION, Time.NEVER);
    }
    queue.send(new Recorder());
  }

  private void refuse(String message) {
    queue.onAnswer(null, null, Errors.invalid(message));
  }

  private final class Recorder implements Transport {
    @Override
    public Endpoint endpoint() {
      throw new AssertionError();
    }

    @Override
    public boolean send(Attempt attempt) {
      return sent.add(attempt);
    }

    @Override
    public void flush() {}

    @Override
    public boolean isPolled() {
      return false;
    }

    @Override
    public Answers await(long nanos) {
      throw new AssertionError();
    }

    @Override
    public void close() {}
  }
}
