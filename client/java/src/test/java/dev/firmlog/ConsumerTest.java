package dev.firmlog;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertSame;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import com.google.protobuf.ByteString;
import dev.firmlog.v1.Reason;
import dev.firmlog.v1.Record;
import java.io.IOException;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.stream.IntStream;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;

/** What needs a handler that the conformance suite's cannot be. */
class ConsumerTest extends DaemonTestBase {
  private static final String CURSOR = "cursor";
  private static final String OUT = "out";
  private static final Record EMPTY = Record.getDefaultInstance();

  @BeforeEach
  void makeThreeInputs() {
    connect("ring");
    client.append(LOG, List.of(EMPTY, EMPTY));
    client.createLog(OUT);
  }

  @Test
  void aCheckedExceptionComesOutAfterWhatPrecededItIsCommitted() {
    IOException failure = new IOException();
    RecordHandler<IOException> handler =
        record -> {
          if (record.getLsn() == 3) {
            throw failure;
          }
          return copies(record, 1);
        };
    assertSame(
        failure, assertThrows(IOException.class, () -> client.consume(LOG, CURSOR, handler)));
    assertCommitted(2, 2);
  }

  @Test
  void anInterruptCommitsWhatWasHandledAndStaysSet() {
    RecordHandler<RuntimeException> handler =
        record -> {
          Thread.currentThread().interrupt();
          return copies(record, 1);
        };
    assertFails(Reason.REASON_CANCELLED, () -> client.consume(LOG, CURSOR, handler));
    assertTrue(Thread.interrupted());
    assertCommitted(1, 1);
  }

  @Test
  void outputsAreCommittedBeforeTheyPassALimit() {
    Record large = Record.newBuilder().setBody(ByteString.copyFrom(new byte[1 << 20])).build();
    client.consumeUntilCaughtUp(LOG, "bytes", record -> copies(large, 2));
    client.consumeUntilCaughtUp(LOG, CURSOR, record -> copies(record, 32768));
    assertCommitted(3, 3 * (2 + 32768));

    IntStream.range(0, 300).forEach(i -> client.createLog(OUT + i));
    client.consumeUntilCaughtUp(
        LOG, "logs", record -> spread(100 * ((int) record.getLsn() - 1), 100));
    assertEquals(2, client.describeLog(OUT + 299).getNextLsn());
  }

  @Test
  void oneInputsOutputsAreNeverSplit() {
    Record large = Record.newBuilder().setBody(ByteString.copyFrom(new byte[1 << 20])).build();
    for (List<Output> tooMany : List.of(copies(EMPTY, 32769), copies(large, 4), spread(0, 256))) {
      RecordHandler<RuntimeException> handler =
          record -> record.getLsn() == 2 ? tooMany : copies(record, 1);
      assertFails(Reason.REASON_TOO_LARGE, () -> client.consume(LOG, CURSOR, handler));
      assertCommitted(1, 1);
    }
  }

  @Test
  void aSlowHandlersWorkIsCommittedAfterASecond() throws InterruptedException {
    List<Integer> cursors = new ArrayList<>();
    client.consumeUntilCaughtUp(
        LOG,
        CURSOR,
        record -> {
          cursors.add(client.listCursors(LOG).size());
          Thread.sleep(record.getLsn() == 1 ? 1000 : 0);
          return List.of();
        });
    assertEquals(List.of(0, 1, 1), cursors);
  }

  private static List<Output> copies(Record record, int count) {
    return Collections.nCopies(count, new Output(OUT, record));
  }

  private static List<Output> spread(int first, int logs) {
    return IntStream.range(first, first + logs).mapToObj(i -> new Output(OUT + i, EMPTY)).toList();
  }

  private void assertCommitted(long inputs, long outputs) {
    assertEquals(inputs + 1, client.getCursor(LOG, CURSOR).getNextLsn());
    assertEquals(outputs + 1, client.describeLog(OUT).getNextLsn());
  }
}
