package dev.firmlog;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import dev.firmlog.v1.Reason;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import org.junit.jupiter.api.Test;

class ConnectTest extends DaemonTestBase {
  /** Run in a JVM of its own, which has not loaded the C library. */
  static final class Connect {
    private Connect() {}

    public static void main(String[] args) {
      FirmlogClient.connect(args[0]).close();
    }
  }

  @Test
  void badAddressesAreRefusedBeforeAnyConnection() {
    for (String address :
        List.of(
            "host", "127.0.0.1:0", "127.0.0.1:65536", ",", "::1:7", "ring:/" + "x".repeat(107))) {
      assertFails(Reason.REASON_INVALID_ARGUMENT, () -> Endpoint.parseList(address));
    }
    assertEquals(
        List.of(new Endpoint(Endpoint.Kind.TCP, "[::1]:7"), new Endpoint(Endpoint.Kind.RING, "")),
        Endpoint.parseList(" [::1]:7 , ring:"));
  }

  @Test
  void hostsMayBeNamesOrIpv6() {
    String port = daemon.address("tcp").replace("127.0.0.1", "");
    for (String host : List.of("localhost", "[::ffff:127.0.0.1]")) {
      FirmlogClient.connect(host + port).close();
    }
  }

  @OnBothTransports
  void connectingNamesAnAbsentDaemonOrWaitsForIt(String transport) throws Exception {
    daemon.kill();
    String address = daemon.address(transport);
    FirmlogException failure =
        assertFails(Reason.REASON_UNAVAILABLE, () -> FirmlogClient.connect(address));
    assertTrue(failure.detail().contains(address.replace("ring:", "")), failure.detail());

    ClientOptions patient = ClientOptions.DEFAULT.withConnectWait(Duration.ofSeconds(50));
    CompletableFuture<FirmlogClient> waiting =
        CompletableFuture.supplyAsync(() -> FirmlogClient.connect(address, patient));
    daemon.start();
    client = waiting.get();
  }

  @OnBothTransports
  void withoutExactlyOnceALostConnectionFailsWhatWasInFlight(String transport) throws Exception {
    connect(transport, ClientOptions.DEFAULT.withExactlyOnce(false));
    daemon.pause();
    CompletableFuture<AppendResult> sent = client.appendAsync(LOG, bytes("unknown"));
    daemon.kill();
    assertTrue(assertFails(Reason.REASON_UNAVAILABLE, sent).mayBeWritten());
    assertFails(Reason.REASON_UNAVAILABLE, client::flush);
  }

  @Test
  void aMissingLibrarySaysHowToGetIt() throws Exception {
    ProcessBuilder builder =
        new ProcessBuilder(
            Path.of(System.getProperty("java.home"), "bin", "java").toString(),
            "-cp",
            System.getProperty("java.class.path"),
            Connect.class.getName(),
            daemon.address("ring"));
    builder.environment().put("FIRMLOG_LIBRARY", "/nonexistent/libfirmlog.so");
    String output = new String(builder.start().getErrorStream().readAllBytes(), "UTF-8");
    assertTrue(output.contains("cmake --install") && output.contains("invalid_argument"), output);
  }
}
