package dev.firmlog;

import io.grpc.ChannelCredentials;
import io.grpc.TlsChannelCredentials;
import java.io.ByteArrayInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;

/**
 * TLS for HOST:PORT endpoints. Immutable; start from {@link #DEFAULT}. The files are PEM, and are
 * read once, by {@link FirmlogClient#connect}. Null sets a value back to its default.
 */
public final class TlsOptions {
  public static final TlsOptions DEFAULT = new TlsOptions(null, null, null, null);

  private final Path caFile;
  private final Path certFile;
  private final Path keyFile;
  private final String serverName;

  private TlsOptions(Path caFile, Path certFile, Path keyFile, String serverName) {
    this.caFile = caFile;
    this.certFile = certFile;
    this.keyFile = keyFile;
    this.serverName = serverName;
  }

  /** The authorities to trust, if not the JVM's. */
  public TlsOptions withCaFile(Path file) {
    return new TlsOptions(file, certFile, keyFile, serverName);
  }

  /** The client's own certificate, and its key as unencrypted PKCS #8. */
  public TlsOptions withCertificate(Path cert, Path key) {
    return new TlsOptions(caFile, cert, key, serverName);
  }

  /** The name that the daemon's certificate must have, if not the address's. */
  public TlsOptions withServerName(String name) {
    return new TlsOptions(caFile, certFile, keyFile, name);
  }

  boolean hasCertificate() {
    return certFile != null;
  }

  String serverName() {
    return serverName;
  }

  ChannelCredentials load() {
    if ((certFile == null) != (keyFile == null)) {
      throw Errors.invalid("a client certificate and its key must be given together");
    }
    TlsChannelCredentials.Builder builder = TlsChannelCredentials.newBuilder();
    try {
      if (caFile != null) {
        builder.trustManager(readPem(caFile, "CERTIFICATE", ""));
      }
      if (certFile != null) {
        builder.keyManager(
            readPem(certFile, "CERTIFICATE", ""),
            readPem(keyFile, "PRIVATE KEY", "; `openssl pkey` converts other keys to that form"));
      }
    } catch (IOException e) {
      throw Errors.invalid("cannot read a TLS file: " + e, e);
    }
    return builder.build();
  }

  private static InputStream readPem(Path file, String label, String hint) throws IOException {
    byte[] bytes = Files.readAllBytes(file);
    String begin = "-----BEGIN " + label + "-----";
    if (!new String(bytes, StandardCharsets.ISO_8859_1).contains(begin)) {
      throw Errors.invalid(
          "cannot use the TLS file \"%s\": it has no line %s%s".formatted(file, begin, hint));
    }
    return new ByteArrayInputStream(bytes);
  }
}
