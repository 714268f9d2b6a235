package dev.firmlog;

import dev.firmlog.v1.GetInfoRequest;
import dev.firmlog.v1.GetInfoResponse;
import dev.firmlog.v1.LogServiceGrpc.LogServiceBlockingStub;
import dev.firmlog.v1.Reason;
import io.grpc.ChannelCredentials;
import io.grpc.InsecureChannelCredentials;
import io.grpc.ManagedChannel;
import io.grpc.netty.NettyChannelBuilder;
import io.netty.channel.ChannelOption;
import io.netty.channel.EventLoopGroup;
import io.netty.channel.MultiThreadIoEventLoopGroup;
import io.netty.channel.nio.NioIoHandler;
import io.netty.channel.socket.nio.NioDomainSocketChannel;
import io.netty.channel.socket.nio.NioSocketChannel;
import io.netty.util.concurrent.DefaultThreadFactory;
import java.net.UnixDomainSocketAddress;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ThreadFactory;
import java.util.concurrent.TimeUnit;
import java.util.function.BooleanSupplier;
import java.util.function.Function;

/** Finds a daemon among the endpoints, and makes gRPC calls to it. Thread-safe. */
final class Connector {
  /** How long an attempt waits for an endpoint that stays silent. */
  private static final long ATTEMPT_LIMIT = 5 * Time.SECOND;

  // The same, if there are other endpoints. A daemon in use that has been quiet for the period is
  // asked for a sign of life, and has as long to give it.
  private static final long SILENCE_LIMIT = 2 * Time.SECOND;
  private static final long WATCH_PERIOD = 500 * Time.MILLISECOND;

  /** The endpoints share a short timeout, but none gets less than this. */
  private static final long LEAST_ATTEMPT = 250 * Time.MILLISECOND;

  /**
   * Connecting goes on between attempts for this long. A slow name server needs that, and so does a
   * JVM that is short of CPU, just to load gRPC.
   */
  private static final long CONNECTING_LIMIT = 30 * Time.SECOND;

  /** gRPC tries a name's addresses in turn, and one that drops packets must not hide the rest. */
  private static final int ADDRESS_LIMIT_MILLIS = 3500;

  /**
   * A call that changes something first checks a link that has been quiet for longer. Otherwise
   * every restart of the daemon could cost one unknown outcome.
   */
  static final long FRESH_LINK = 5 * Time.MILLISECOND;

  enum Effect {
    READS,
    CHANGES
  }

  private interface Attempt<T> {
    T run(Endpoint endpoint, long deadline);
  }

  final Route route;
  private final ClientOptions.Values options;
  private final ChannelCredentials credentials;

  /** One thread does the I/O of all the client's channels, and times its appends. */
  final EventLoopGroup eventLoop;

  private volatile boolean closed;

  // `this` guards these. A dropped link's channel lives on while it has users.
  private Link link;
  private final List<ManagedChannel> channels = new ArrayList<>();

  /** The links whose endpoints have yet to answer, and that no attempt is waiting for. */
  private final Map<Endpoint, Link> connecting = new HashMap<>();

  /** Checks the address and the options, and connects to nothing. */
  Connector(String address, ClientOptions.Values options) {
    route = new Route(Endpoint.parseList(address));
    this.options = options;
    credentials = options.tls == null ? InsecureChannelCredentials.create() : options.tls.load();
    ThreadFactory threads = new DefaultThreadFactory("firmlog-grpc", true);
    eventLoop = new MultiThreadIoEventLoopGroup(1, threads, NioIoHandler.newFactory());
  }

  static Thread daemonThread(Runnable body, String role) {
    Thread thread = new Thread(body, "firmlog-" + role);
    thread.setDaemon(true);
    return thread;
  }

  /** Reaches a daemon for the first time. Returns its ring if the endpoint is one, else null. */
  Transport start() {
    long giveUp = Time.in(options.connectWait);
    long end = Math.max(giveUp, Time.in(options.timeout));
    FirmlogException cause = null;
    for (Time.Backoff backoff = new Time.Backoff(); ; ) {
      try {
        return tryEndpoints(
            end,
            true,
            (endpoint, deadline) -> {
              if (endpoint.kind() == Endpoint.Kind.RING) {
                return openRing(endpoint, deadline);
              }
              linkTo(endpoint, deadline, Time.NEVER).release();
              return null;
            });
      } catch (FirmlogException e) {
        if (e.reason() != Reason.REASON_UNAVAILABLE) {
          throw e;
        }
        // An attempt that the deadline cut short says little.
        cause = cause == null || Time.now() < end ? e : cause;
      }
      if (Time.now() >= (isConnecting() ? end : giveUp)) {
        throw cause;
      }
      pause(backoff, giveUp, () -> false);
    }
  }

  /** Makes a unary call. One that changes something is sent again only if it certainly did not. */
  <T> T call(Effect effect, long deadline, Function<LogServiceBlockingStub, T> method) {
    boolean changes = effect == Effect.CHANGES;
    FirmlogException cause = null;
    for (Time.Backoff backoff = new Time.Backoff(); ; ) {
      Link used = null;
      try {
        used = getLink(deadline, changes ? FRESH_LINK : Time.NEVER);
        if (Time.now() >= deadline) {
          throw Errors.timedOut(null);
        }
        return invoke(used, deadline, method);
      } catch (FirmlogException e) {
        FirmlogException failure = changes ? e : e.withOutcome(false);
        if (failure.reason() == Reason.REASON_DEADLINE_EXCEEDED && Errors.isGroupRefusal(cause)) {
          throw cause.withOutcome(failure.mayBeWritten());
        }
        if (!reroute(used, failure) || failure.mayBeWritten()) {
          throw failure;
        }
        // An attempt that the deadline cut short says little.
        cause = cause == null || Time.now() < deadline ? Errors.blame(cause, failure) : cause;
      } finally {
        if (used != null) {
          used.release();
        }
      }
      pause(backoff, deadline, () -> false);
      if (Time.now() >= deadline) {
        throw Errors.timedOut(cause);
      }
    }
  }

  /** Tries each endpoint once. */
  Transport openTransport(Transport.Listener listener) {
    return tryEndpoints(
        Time.NEVER,
        false,
        (endpoint, deadline) -> {
          if (endpoint.kind() == Endpoint.Kind.RING) {
            return openRing(endpoint, deadline);
          }
          Link used = linkTo(endpoint, deadline, FRESH_LINK);
          return new GrpcTransport(used, eventLoop, listener, () -> drop(used));
        });
  }

  /** The link in use or, trying each endpoint once, a new one. The caller releases it. */
  Link getLink(long deadline) {
    return getLink(deadline, Time.NEVER);
  }

  /**
   * Returns whether a call that failed so is worth making again, and if it is, turns to the
   * endpoint for that. {@code used} is null if the call got no link.
   */
  boolean reroute(Link used, FirmlogException failure) {
    if (!Errors.isOutage(failure)) {
      return false;
    }
    if (used != null) {
      route.leave(used.endpoint, failure);
      if (failure.reason() == Reason.REASON_UNAVAILABLE) {
        drop(used);
      }
    }
    return !route.isFinal(failure);
  }

  /** Later calls get another link. */
  private void drop(Link failed) {
    synchronized (this) {
      if (link != failed) {
        return;
      }
      link = null;
    }
    failed.release();
  }

  /** Ends early at the deadline, or if {@code cancelled} is true at a {@link #wakeSleepers}. */
  void pause(Time.Backoff backoff, long deadline, BooleanSupplier cancelled) {
    sleepUntil(Math.min(deadline, Time.in(backoff.next(route.maxPause()))), cancelled);
  }

  synchronized void sleepUntil(long time, BooleanSupplier cancelled) {
    try {
      while (!closed && !cancelled.getAsBoolean() && Time.now() < time) {
        TimeUnit.NANOSECONDS.timedWait(this, Time.until(time));
      }
    } catch (InterruptedException e) {
      throw Errors.interrupted();
    }
    checkActive();
  }

  synchronized void wakeSleepers() {
    notifyAll();
  }

  /** Throws if the client is closed or the thread is interrupted. */
  void checkActive() {
    if (closed) {
      throw Errors.closed();
    }
    if (Thread.currentThread().isInterrupted()) {
      throw Errors.interrupted();
    }
  }

  /** Cancels the calls that are under way, and all later ones. */
  void close() {
    List<ManagedChannel> open;
    synchronized (this) {
      if (closed) {
        return;
      }
      closed = true;
      link = null;
      open = List.copyOf(channels);
      notifyAll();
    }
    open.forEach(ManagedChannel::shutdownNow);
    // The channels need the event loop to end, and an interrupt must not skip that.
    boolean interrupted = Thread.interrupted();
    try {
      for (ManagedChannel channel : open) {
        channel.awaitTermination(ATTEMPT_LIMIT, TimeUnit.NANOSECONDS);
      }
    } catch (InterruptedException e) {
      interrupted = true;
    }
    eventLoop.shutdownGracefully(0, ATTEMPT_LIMIT, TimeUnit.NANOSECONDS);
    if (interrupted) {
      Thread.currentThread().interrupt();
    }
  }

  private <T> T tryEndpoints(long deadline, boolean starting, Attempt<T> attempt) {
    checkActive();
    FirmlogException failure = null;
    long usual = route.hasChoice() && !starting ? SILENCE_LIMIT : ATTEMPT_LIMIT;
    for (int left = route.roundSize(); left > 0; left--) {
      Endpoint endpoint = route.current();
      long limit = Math.max(LEAST_ATTEMPT, Math.min(Time.until(deadline) / left, usual));
      try {
        return attempt.run(endpoint, Math.min(deadline, Time.in(limit)));
      } catch (FirmlogException e) {
        checkActive();
        route.leave(endpoint, e);
        // The round is worth repeating if any one endpoint is.
        if (failure == null || Errors.isPermanent(failure)) {
          failure = e;
        }
      }
      if (Time.now() >= deadline) {
        break;
      }
    }
    throw failure;
  }

  private Transport openRing(Endpoint endpoint, long deadline) {
    try {
      Class.forName("com.sun.jna.Native", false, Connector.class.getClassLoader());
    } catch (ClassNotFoundException e) {
      throw Errors.invalid(
          "a ring: address needs JNA: add the dependency net.java.dev.jna:jna, or use unix:"
              + endpoint.target());
    }
    if (!route.hasChoice()) {
      return RingTransport.attach(endpoint, null, options.spin, deadline);
    }
    Link watched = linkTo(endpoint, deadline, FRESH_LINK);
    try {
      // The daemon has just answered, perhaps with no time to spare.
      long end = Math.max(deadline, Time.in(LEAST_ATTEMPT));
      return RingTransport.attach(endpoint, watched, options.spin, end);
    } finally {
      watched.release();
    }
  }

  private Link getLink(long deadline, long maxSilence) {
    return tryEndpoints(deadline, false, (endpoint, limit) -> linkTo(endpoint, limit, maxSilence));
  }

  /** Reuses the link if its daemon was heard from within {@code maxSilence}, or answers now. */
  private Link linkTo(Endpoint endpoint, long deadline, long maxSilence) {
    Link known = share(endpoint);
    if (known != null) {
      try {
        if (Time.now() - known.lastHeard() <= maxSilence || probe(known, deadline) == null) {
          return known.retain();
        }
        drop(known);
      } finally {
        known.release();
      }
    }
    Link begun = takeConnecting(endpoint);
    if (begun != null) {
      return establish(begun, deadline);
    }
    if (endpoint.kind() == Endpoint.Kind.TCP) {
      return newLink(endpoint, null, deadline);
    }
    FirmlogException failure = null;
    for (Path socket : endpoint.sockets()) {
      try {
        Endpoint.checkAccess(socket);
        return newLink(endpoint, socket, deadline);
      } catch (FirmlogException e) {
        failure = failure == null || Errors.isPermanent(e) ? e : failure;
      }
    }
    throw failure;
  }

  /** The current link if it is to that endpoint, or else null. The caller releases it. */
  private synchronized Link share(Endpoint endpoint) {
    return link != null && link.endpoint.equals(endpoint) ? link.retain() : null;
  }

  /** {@code socket} is null for TCP. */
  private Link newLink(Endpoint endpoint, Path socket, long deadline) {
    String name = socket == null ? endpoint.target() : socket.toString();
    return establish(
        new Link(newChannel(endpoint, socket), options.token, endpoint, name), deadline);
  }

  /** The link that an earlier attempt left, or null. */
  private Link takeConnecting(Endpoint endpoint) {
    List<Link> expired;
    Link taken;
    synchronized (this) {
      long oldest = Time.now() - CONNECTING_LIMIT;
      expired = connecting.values().stream().filter(kept -> kept.madeAt < oldest).toList();
      connecting.values().removeAll(expired);
      taken = connecting.remove(endpoint);
    }
    expired.forEach(Link::release);
    return taken;
  }

  /** Keeps the older of two links to one endpoint, and returns the other or null. */
  private synchronized Link keepConnecting(Link begun) {
    Link other = connecting.get(begun.endpoint);
    return other != null && other.madeAt < begun.madeAt
        ? begun
        : connecting.put(begun.endpoint, begun);
  }

  private synchronized boolean isConnecting() {
    return !connecting.isEmpty();
  }

  /** Takes over the caller's use of {@code fresh}. */
  private Link establish(Link fresh, long deadline) {
    Endpoint endpoint = fresh.endpoint;
    Link spare = fresh;
    try {
      FirmlogException failure = probe(fresh, deadline);
      if (failure != null) {
        spare = Time.until(deadline) < Time.MILLISECOND ? keepConnecting(fresh) : fresh;
        throw failure;
      }
      synchronized (this) {
        // Of several threads that connected at once, the first wins.
        if (link == null || !link.endpoint.equals(endpoint)) {
          spare = link;
          link = fresh;
          if (route.hasChoice()) {
            daemonThread(() -> watch(fresh), "watch").start();
          }
        }
        return link.retain();
      }
    } finally {
      if (spare != null) {
        spare.release();
      }
    }
  }

  /** Cuts the link off if its daemon stops answering. gRPC's own pings are at least 10 s apart. */
  private void watch(Link watched) {
    while (!closed && !watched.isClosed()) {
      long heard = watched.lastHeard();
      try {
        if (Time.now() - heard >= WATCH_PERIOD / 2) {
          watched.invoke(Time.in(SILENCE_LIMIT), Connector::getInfo);
        }
      } catch (FirmlogException e) {
        // The calls on a link that is broken find out by themselves.
        if (e.reason() == Reason.REASON_DEADLINE_EXCEEDED && watched.lastHeard() == heard) {
          reroute(watched, Errors.wentSilent());
          watched.cutOff();
        }
      }
      try {
        sleepUntil(Time.in(WATCH_PERIOD), watched::isClosed);
      } catch (FirmlogException e) {
        return; // The client is closed.
      }
    }
  }

  private static GetInfoResponse getInfo(LogServiceBlockingStub stub) {
    return stub.getInfo(GetInfoRequest.getDefaultInstance());
  }

  private synchronized ManagedChannel newChannel(Endpoint endpoint, Path socket) {
    checkActive();
    ManagedChannel channel;
    try {
      channel =
          (socket == null ? tcpBuilder(endpoint) : unixBuilder(socket))
              .eventLoopGroup(eventLoop)
              .directExecutor()
              // A fixed window also stops the pings that would tune it.
              .flowControlWindow(4 << 20)
              .keepAliveTime(20, TimeUnit.SECONDS)
              .keepAliveTimeout(10, TimeUnit.SECONDS)
              .disableRetry()
              .disableServiceConfigLookUp()
              .proxyDetector(address -> null)
              .build();
    } catch (IllegalArgumentException e) {
      throw Errors.invalid("cannot use \"" + endpoint.target() + "\": " + e.getMessage(), e);
    }
    channels.removeIf(ManagedChannel::isTerminated);
    channels.add(channel);
    return channel;
  }

  private NettyChannelBuilder tcpBuilder(Endpoint endpoint) {
    String target = endpoint.target().replace("[", "%5B").replace("]", "%5D");
    NettyChannelBuilder builder =
        NettyChannelBuilder.forTarget("dns:///" + target, credentials)
            .channelType(NioSocketChannel.class)
            .withOption(ChannelOption.CONNECT_TIMEOUT_MILLIS, ADDRESS_LIMIT_MILLIS);
    if (options.tls != null && options.tls.serverName() != null) {
      builder.overrideAuthority(options.tls.serverName());
    }
    return builder;
  }

  private static NettyChannelBuilder unixBuilder(Path socket) {
    return NettyChannelBuilder.forAddress(
            UnixDomainSocketAddress.of(socket), InsecureChannelCredentials.create())
        .channelType(NioDomainSocketChannel.class, UnixDomainSocketAddress.class)
        .withOption(ChannelOption.SO_KEEPALIVE, null)
        .overrideAuthority("localhost");
  }

  /** Returns why the daemon does not answer, or null if it does. */
  private FirmlogException probe(Link probed, long deadline) {
    try {
      invoke(probed, deadline, Connector::getInfo);
      return null;
    } catch (FirmlogException e) {
      checkActive();
      if (e.reason() == Reason.REASON_PERMISSION_DENIED) {
        return e.withOutcome(false);
      }
      String cause = e.detail();
      if (cause.contains("485454502f")) { // Netty's dump of "HTTP/".
        cause = "it does not answer in HTTP/2: the port needs TLS, or is not for gRPC";
      }
      // The JDK withholds a certificate whose authority the daemon does not list.
      if (options.tls != null
          && options.tls.hasCertificate()
          && cause.contains("certificate_required")) {
        cause += ": it does not trust the authority of the client's certificate";
      }
      return Errors.refusal(
          Reason.REASON_UNAVAILABLE, "cannot reach a daemon at \"" + probed.name + "\": " + cause);
    }
  }

  private <T> T invoke(Link used, long deadline, Function<LogServiceBlockingStub, T> method) {
    try {
      return used.invoke(deadline, method);
    } catch (FirmlogException failure) {
      if (failure.reason() == Reason.REASON_UNAVAILABLE) {
        try {
          checkActive();
        } catch (FirmlogException cancelled) {
          throw cancelled.withOutcome(failure.mayBeWritten());
        }
      }
      throw failure;
    }
  }
}
