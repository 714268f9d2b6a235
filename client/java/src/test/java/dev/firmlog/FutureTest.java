package dev.firmlog;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import com.google.protobuf.ByteString;
import dev.firmlog.v1.Reason;
import dev.firmlog.v1.Record;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;
import java.util.function.Function;
import java.util.stream.IntStream;

class FutureTest extends DaemonTestBase {
  private static final List<Record> ONE =
      List.of(Record.newBuilder().setBody(ByteString.copyFromUtf8("one")).build());

  @OnBothTransports
  void mergedCallsGetTheirOwnLsnsAndAreCompleteAfterAFlush(String transport) throws Exception {
    connect(transport);
    daemon.pause();
    List<CompletableFuture<AppendResult>> futures = new ArrayList<>();
    byte[] reused = new byte[1];
    for (int i = 0; i < 5000; i++) {
      reused[0] = (byte) ('a' + i % 26);
      futures.add(client.appendAsync(LOG, reused));
    }
    daemon.resume();
    client.flush();
    for (int i = 0; i < futures.size(); i++) {
      assertEquals(i + 2, futures.get(i).getNow(null).lastLsn());
    }
    assertEquals(
        IntStream.range(0, 5000).mapToObj(i -> Character.toString('a' + i % 26)).toList(),
        bodies().subList(1, 5001));
    assertTrue(client.getInfo().getAppendedBatches() < 2500);
  }

  @OnBothTransports
  void aCallbackMayUseTheClient(String transport) throws Exception {
    connect(transport, ClientOptions.DEFAULT.withMaxBufferedBytes(0));
    CompletableFuture<Long> last =
        inCallback(
            stored -> {
              client.append(LOG, bytes("blocking"));
              client.appendAsync(LOG, bytes("joined")).join();
              client.appendAsync(LOG, bytes("flushed"));
              client.flush();
              long next = client.describeLog(LOG).getNextLsn();
              client.close();
              return next - 1;
            });
    assertEquals(5, last.get());
  }

  @OnBothTransports
  void aStuckCallbackHoldsUpOnlyFuturesAndThoseAreBounded(String transport) throws Exception {
    connect(transport, ClientOptions.DEFAULT.withMaxBufferedBytes(100_000));
    CompletableFuture<Void> release = new CompletableFuture<>();
    inCallback(stored -> release.join());
    assertEquals(3, client.append(LOG, bytes("blocking")).lastLsn());

    CompletableFuture<AppendResult> large = client.appendAsync(LOG, new byte[100_000]);
    await(() -> client.describeLog(LOG).getNextLsn() == 5);
    FirmlogClient brief = client.withTimeout(Duration.ofMillis(100));
    assertFalse(
        assertFails(Reason.REASON_DEADLINE_EXCEEDED, () -> brief.append(LOG, ONE)).mayBeWritten());
    release.complete(null);
    assertEquals(4, large.get(30, TimeUnit.SECONDS).lastLsn());
    assertEquals(5, client.append(LOG, ONE).lastLsn());
  }

  @OnBothTransports
  void flushThrowsAnAsynchronousFailureOnce(String transport) {
    connect(transport);
    CompletableFuture<AppendResult> refused =
        client.appendAsync(LOG, ONE, AppendOptions.NONE.withExpectedNextLsn(9));
    assertEquals(2, assertFails(Reason.REASON_CONFLICT, client::flush).actual());
    assertFails(Reason.REASON_CONFLICT, refused);
    client.flush();

    assertFails(Reason.REASON_TOO_LARGE, client.appendAsync(LOG, new byte[(1 << 20) + 1]));
    assertFails(Reason.REASON_TOO_LARGE, client::close);
    client.close();
  }

  @OnBothTransports
  void cancellingWithdrawsWhatWasNotSent(String transport) throws Exception {
    connect(transport);
    LogWriter writer = client.openWriter(LOG);
    disconnect();
    assertTrue(client.appendAsync(LOG, bytes("withdrawn")).cancel(false));
    CompletableFuture<AppendResult> cancelled = writer.appendAsync(bytes("withdrawn"));
    CompletableFuture<AppendResult> behind =
        writer.appendAsync(ONE, AppendOptions.NONE.withExpectedNextLsn(2));
    cancelled.cancel(false);
    assertFalse(assertFails(Reason.REASON_ABORTED, behind).mayBeWritten());
    assertFails(Reason.REASON_ABORTED, client::flush);

    daemon.start();
    client.append(LOG, bytes("kept"));
    assertEquals(List.of("first", "kept"), bodies());
  }

  @OnBothTransports
  void cancellingOneCallLeavesThoseMergedWithIt(String transport) throws Exception {
    connect(transport);
    disconnect();
    CompletableFuture<AppendResult> cancelled = client.appendAsync(LOG, bytes("cancelled"));
    CompletableFuture<AppendResult> kept = client.appendAsync(LOG, bytes("kept"));
    cancelled.cancel(false);
    cancelled.cancel(false);
    daemon.start();
    assertEquals("kept", bodyAt(kept.get().lastLsn()));
  }

  @OnBothTransports
  void cancellingASentCallLeavesThoseBehindIt(String transport) throws Exception {
    connect(transport);
    daemon.pause();
    CompletableFuture<AppendResult> cancelled = client.appendAsync(LOG, bytes("cancelled"));
    CompletableFuture<AppendResult> behind = client.appendAsync(LOG, bytes("behind"));
    cancelled.cancel(false);
    daemon.kill();
    daemon.start();
    assertEquals("behind", bodyAt(behind.get().lastLsn()));
  }

  @OnBothTransports
  void aNullStopsItsWriter(String transport) {
    connect(transport);
    LogWriter writer = client.openWriter(LOG);
    assertThrows(NullPointerException.class, () -> writer.append((byte[]) null));
    assertFails(Reason.REASON_ABORTED, () -> writer.append(ONE));
  }

  private String bodyAt(long lsn) {
    return bodies().get((int) lsn - 1);
  }

  /** Runs {@code body} on the client's thread, once one more record is stored. */
  private <T> CompletableFuture<T> inCallback(Function<AppendResult, T> body) throws Exception {
    daemon.pause();
    CompletableFuture<Void> entered = new CompletableFuture<>();
    CompletableFuture<T> result =
        client
            .appendAsync(LOG, bytes("trigger"))
            .thenApply(
                stored -> {
                  entered.complete(null);
                  return body.apply(stored);
                });
    daemon.resume();
    entered.get();
    return result;
  }
}
