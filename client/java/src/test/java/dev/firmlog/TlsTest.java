package dev.firmlog;

import static dev.firmlog.DaemonTestBase.assertFails;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import dev.firmlog.v1.Reason;
import java.nio.file.Files;
import java.nio.file.Path;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.io.TempDir;

/** Against a daemon that demands a certificate and a token. */
@Timeout(60)
class TlsTest {
  @TempDir static Path directory;
  private static Daemon server;
  private static TlsOptions good;

  @BeforeAll
  static void startServer() throws Exception {
    for (String name : new String[] {"server", "client"}) {
      String command =
          "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
              + " -subj /CN=$0 -addext subjectAltName=DNS:$0.test -keyout $0.key -out $0.pem";
      ProcessBuilder openssl = new ProcessBuilder("sh", "-c", command, name);
      assertEquals(0, openssl.directory(directory.toFile()).start().waitFor());
    }
    // The hash of "secret".
    String hash = "2bb80d537b1da3e38bd30361aa855686bde0eacd7162fef6a25fe97bf527a25b";
    server =
        new Daemon(
            directory,
            "--tls-cert=" + file("server.pem"),
            "--tls-key=" + file("server.key"),
            "--tls-client-ca=" + file("client.pem"),
            "--access=" + Files.writeString(file("access"), "token-sha256:" + hash + " read *"));
    server.start();
    good =
        TlsOptions.DEFAULT
            .withCaFile(file("server.pem"))
            .withCertificate(file("client.pem"), file("client.key"))
            .withServerName("server.test");
  }

  @AfterAll
  static void stopServer() {
    server.kill();
  }

  @Test
  void connectsWithACertificateAndAToken() {
    assertEquals("emulated", medium(good, "secret"));
  }

  @Test
  void aWrongTokenIsDenied() {
    assertFails(Reason.REASON_PERMISSION_DENIED, () -> medium(good, "wrong"));
    assertFails(Reason.REASON_INVALID_ARGUMENT, () -> medium(good, "secret\n"));
  }

  @Test
  void eachSideMustProveWhoItIs() {
    for (TlsOptions bad :
        new TlsOptions[] {
          good.withCaFile(file("client.pem")),
          good.withServerName("other.test"),
          good.withCertificate(null, null)
        }) {
      assertFails(Reason.REASON_UNAVAILABLE, () -> medium(bad, "secret"));
    }
  }

  @Test
  void badFilesAreNamed() {
    for (String name : new String[] {"absent.pem", "client.key"}) {
      TlsOptions bad = good.withCaFile(file(name));
      String message = assertFails(Reason.REASON_INVALID_ARGUMENT, () -> medium(bad, "")).detail();
      assertTrue(message.contains(name), message);
    }
  }

  private static Path file(String name) {
    return directory.resolve(name);
  }

  private static String medium(TlsOptions tls, String token) {
    ClientOptions options = ClientOptions.DEFAULT.withTls(tls).withToken(token);
    try (FirmlogClient client = FirmlogClient.connect(server.address("tcp"), options)) {
      return client.getInfo().getMedium();
    }
  }
}
