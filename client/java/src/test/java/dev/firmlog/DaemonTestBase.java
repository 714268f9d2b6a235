package dev.firmlog;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertInstanceOf;
import static org.junit.jupiter.api.Assertions.assertThrows;

import dev.firmlog.v1.Reason;
import java.io.IOException;
import java.lang.annotation.Retention;
import java.lang.annotation.RetentionPolicy;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionException;
import java.util.function.BooleanSupplier;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.function.Executable;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** Gives each test a daemon. What all clients share is tested in tests/conformance. */
@Timeout(value = 60, threadMode = Timeout.ThreadMode.SEPARATE_THREAD)
abstract class DaemonTestBase {
  @Retention(RetentionPolicy.RUNTIME)
  @ParameterizedTest
  @ValueSource(strings = {"tcp", "ring"})
  @interface OnBothTransports {}

  static final String LOG = "log";

  Daemon daemon;
  FirmlogClient client;

  @BeforeEach
  void startDaemon(@TempDir Path directory) throws IOException {
    daemon = new Daemon(directory);
    daemon.start();
  }

  @AfterEach
  void stopDaemon() {
    daemon.kill();
    if (client != null) {
      client.close(Duration.ZERO);
    }
  }

  void connect(String transport) {
    connect(transport, ClientOptions.DEFAULT);
  }

  /** Also creates {@link #LOG} with the record "first", so that the session is open. */
  void connect(String transport, ClientOptions options) {
    client = FirmlogClient.connect(daemon.address(transport), options);
    client.createLog(LOG);
    client.append(LOG, bytes("first"));
  }

  /** Kills the daemon, and returns once the client knows. */
  void disconnect() {
    daemon.kill();
    FirmlogClient brief = client.withTimeout(Duration.ofMillis(50));
    await(
        () ->
            assertThrows(FirmlogException.class, () -> brief.append(LOG, bytes("lost")))
                .detail()
                .contains("cannot reach"));
  }

  List<String> bodies() {
    try (LogReader reader = client.read(LOG, 0)) {
      return reader.stream().map(record -> record.getBody().toStringUtf8()).toList();
    }
  }

  static byte[] bytes(String text) {
    return text.getBytes(UTF_8);
  }

  static FirmlogException assertFails(Reason reason, Executable call) {
    FirmlogException failure = assertThrows(FirmlogException.class, call);
    assertEquals(reason, failure.reason(), failure.getMessage());
    return failure;
  }

  static FirmlogException assertFails(Reason reason, CompletableFuture<?> future) {
    Throwable cause = assertThrows(CompletionException.class, future::join).getCause();
    FirmlogException failure = assertInstanceOf(FirmlogException.class, cause);
    assertEquals(reason, failure.reason(), failure.getMessage());
    return failure;
  }

  /** The test's timeout bounds it. */
  static void await(BooleanSupplier condition) {
    try {
      while (!condition.getAsBoolean()) {
        Thread.sleep(1);
      }
    } catch (InterruptedException e) {
      throw new AssertionError("the condition never held", e);
    }
  }
}
