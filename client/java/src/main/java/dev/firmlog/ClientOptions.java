package dev.firmlog;

import java.time.Duration;
import java.util.Objects;
import java.util.function.Consumer;

/** The settings of a client. Immutable; start from {@link #DEFAULT}. */
public final class ClientOptions {
  public static final ClientOptions DEFAULT = new ClientOptions(new Values());

  /** Never changed once the options that hold them exist. */
  static final class Values {
    long timeout = 30 * Time.SECOND;
    long connectWait;
    long spin = Time.MILLISECOND / 2;
    long maxBufferedBytes = 32 << 20;
    boolean exactlyOnce = true;
    TlsOptions tls;
    String token = "";
  }

  final Values values;

  private ClientOptions(Values values) {
    this.values = values;
  }

  /** How long a call may take, retries included: 30 s by default. */
  public ClientOptions withTimeout(Duration timeout) {
    return with(v -> v.timeout = Time.nanos(timeout));
  }

  /**
   * How long {@code connect} keeps trying. By default it tries each endpoint once, and gives one
   * that is silent until the timeout.
   */
  public ClientOptions withConnectWait(Duration wait) {
    return with(v -> v.connectWait = Time.nanos(wait));
  }

  /** How long a thread polls the ring for an answer before it sleeps: 500 µs by default. */
  public ClientOptions withSpin(Duration spin) {
    return with(v -> v.spin = Time.nanos(spin));
  }

  /** Bounds the appends that are not yet answered: 32 MiB by default. Past it, callers wait. */
  public ClientOptions withMaxBufferedBytes(long bytes) {
    if (bytes < 0) {
      throw Errors.invalid("the limit on buffered bytes is negative: " + bytes);
    }
    return with(v -> v.maxBufferedBytes = bytes);
  }

  /**
   * If false, appends and commits that were in flight on a lost connection fail at once, with an
   * unknown outcome. A named writer's are still sent again.
   */
  public ClientOptions withExactlyOnce(boolean exactlyOnce) {
    return with(v -> v.exactlyOnce = exactlyOnce);
  }

  /** Encrypts connections to HOST:PORT endpoints. */
  public ClientOptions withTls(TlsOptions tls) {
    return with(v -> v.tls = Objects.requireNonNull(tls, "tls"));
  }

  /** Sent with every gRPC call, as "authorization: Bearer TOKEN". Empty means none. */
  public ClientOptions withToken(String token) {
    if (!token.chars().allMatch(c -> c > ' ' && c <= '~')) {
      throw Errors.invalid("the token must be printable ASCII, without spaces");
    }
    return with(v -> v.token = token);
  }

  private ClientOptions with(Consumer<Values> change) {
    Values copy = new Values();
    copy.timeout = values.timeout;
    copy.connectWait = values.connectWait;
    copy.spin = values.spin;
    copy.maxBufferedBytes = values.maxBufferedBytes;
    copy.exactlyOnce = values.exactlyOnce;
    copy.tls = values.tls;
    copy.token = values.token;
    change.accept(copy);
    return new ClientOptions(copy);
  }
}
