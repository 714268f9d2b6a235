package dev.firmlog;

import static dev.firmlog.DaemonTestBase.assertFails;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import dev.firmlog.v1.GetInfoRequest;
import dev.firmlog.v1.GetInfoResponse;
import dev.firmlog.v1.LogServiceGrpc;
import dev.firmlog.v1.Reason;
import io.grpc.Metadata;
import io.grpc.Server;
import io.grpc.ServerCall;
import io.grpc.ServerCallHandler;
import io.grpc.ServerInterceptor;
import io.grpc.Status;
import io.grpc.TlsServerCredentials;
import io.grpc.netty.NettyServerBuilder;
import io.grpc.stub.StreamObserver;
import java.net.InetSocketAddress;
import java.nio.file.Path;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.io.TempDir;

/** Against a small server that demands a certificate and a token, which the daemon cannot. */
@Timeout(60)
class TlsTest {
  @TempDir static Path directory;
  private static Server server;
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
    server =
        NettyServerBuilder.forAddress(
                new InetSocketAddress("127.0.0.1", 0),
                TlsServerCredentials.newBuilder()
                    .keyManager(file("server.pem").toFile(), file("server.key").toFile())
                    .trustManager(file("client.pem").toFile())
                    .clientAuth(TlsServerCredentials.ClientAuth.REQUIRE)
                    .build())
            .addService(new Info())
            .intercept(new TokenCheck())
            .build()
            .start();
    good =
        TlsOptions.DEFAULT
            .withCaFile(file("server.pem"))
            .withCertificate(file("client.pem"), file("client.key"))
            .withServerName("server.test");
  }

  @AfterAll
  static void stopServer() {
    server.shutdownNow();
  }

  @Test
  void connectsWithACertificateAndAToken() {
    assertEquals("secured", version(good, "secret"));
  }

  @Test
  void aWrongTokenIsDenied() {
    assertFails(Reason.REASON_PERMISSION_DENIED, () -> version(good, "wrong"));
    assertFails(Reason.REASON_INVALID_ARGUMENT, () -> version(good, "secret\n"));
  }

  @Test
  void eachSideMustProveWhoItIs() {
    for (TlsOptions bad :
        new TlsOptions[] {
          good.withCaFile(file("client.pem")),
          good.withServerName("other.test"),
          good.withCertificate(null, null)
        }) {
      assertFails(Reason.REASON_UNAVAILABLE, () -> version(bad, "secret"));
    }
  }

  @Test
  void badFilesAreNamed() {
    for (String name : new String[] {"absent.pem", "client.key"}) {
      TlsOptions bad = good.withCaFile(file(name));
      String message = assertFails(Reason.REASON_INVALID_ARGUMENT, () -> version(bad, "")).detail();
      assertTrue(message.contains(name), message);
    }
  }

  private static Path file(String name) {
    return directory.resolve(name);
  }

  private static String version(TlsOptions tls, String token) {
    ClientOptions options = ClientOptions.DEFAULT.withTls(tls).withToken(token);
    try (FirmlogClient client = FirmlogClient.connect("127.0.0.1:" + server.getPort(), options)) {
      return client.getInfo().getVersion();
    }
  }

  private static final class Info extends LogServiceGrpc.LogServiceImplBase {
    @Override
    public void getInfo(GetInfoRequest request, StreamObserver<GetInfoResponse> responses) {
      responses.onNext(GetInfoResponse.newBuilder().setVersion("secured").build());
      responses.onCompleted();
    }
  }

  private static final class TokenCheck implements ServerInterceptor {
    @Override
    public <Q, A> ServerCall.Listener<Q> interceptCall(
        ServerCall<Q, A> call, Metadata headers, ServerCallHandler<Q, A> next) {
      String sent = headers.get(Metadata.Key.of("authorization", Metadata.ASCII_STRING_MARSHALLER));
      if ("Bearer secret".equals(sent)) {
        return next.startCall(call, headers);
      }
      call.close(Status.UNAUTHENTICATED, new Metadata());
      return new ServerCall.Listener<>() {};
    }
  }
}
