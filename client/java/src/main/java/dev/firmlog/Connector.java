package dev.firmlog;

import dev.firmlog.v1.DescribeLogRequest;
import dev.firmlog.v1.GetInfoRequest;
import dev.firmlog.v1.LogServiceGrpc;
import dev.firmlog.v1.LogServiceGrpc.LogServiceBlockingStub;
import dev.firmlog.v1.Reason;
import io.grpc.CallOptions;
import io.grpc.Channel;
import io.grpc.ChannelCredentials;
import io.grpc.ClientCall;
import io.grpc.ClientInterceptors;
import io.grpc.Context;
import io.grpc.InsecureChannelCredentials;
import io.grpc.ManagedChannel;
import io.grpc.Metadata;
import io.grpc.MethodDescriptor;
import io.grpc.StatusRuntimeException;
import io.grpc.netty.NettyChannelBuilder;
import io.grpc.stub.MetadataUtils;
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
import java.util.List;
import java.util.concurrent.ThreadFactory;
import java.util.concurrent.TimeUnit;
import java.util.function.BooleanSupplier;
import java.util.function.Function;
import java.util.function.Supplier;

/** Finds a daemon among the endpoints, and makes gRPC calls to it. Thread-safe. */
final class Connector {
  /** An endpoint that stays silent holds up the next for this long. */
  private static final long ATTEMPT_LIMIT = 5 * Time.SECOND;

  /**
   * For the last endpoint of a first connection, which holds up no other and may not be retried. A
   * JVM that is short of CPU can take longer than the usual limit just to load gRPC.
   */
  private static final long START_LIMIT = 20 * Time.SECOND;

  /**
   * A call that cannot be retried first checks a link that has been quiet for longer. Otherwise
   * every restart of the daemon would cost one unknown outcome.
   */
  private static final long FRESH_LINK = 5 * Time.MILLISECOND;

  private static final Metadata.Key<String> AUTHORIZATION =
      Metadata.Key.of("authorization", Metadata.ASCII_STRING_MARSHALLER);

  enum Effect {
    READS,
    CHANGES
  }

  /**
   * A channel that has reached a daemon. One that fails is replaced, so that the client's own
   * back-off applies and not gRPC's.
   */
  static final class Link {
    private final ManagedChannel managed;
    private final Channel channel;
    private final Endpoint endpoint;
    private final String name;
    private volatile long lastHeard;

    private Link(ManagedChannel managed, Channel channel, Endpoint endpoint, String name) {
      this.managed = managed;
      this.channel = channel;
      this.endpoint = endpoint;
      this.name = name;
    }

    /** Its listener runs on the event loop, and must not block. */
    <Q, A> ClientCall<Q, A> newCall(MethodDescriptor<Q, A> method) {
      return detached(() -> channel.newCall(method, CallOptions.DEFAULT));
    }
  }

  private interface Attempt<T> {
    T run(Endpoint endpoint, long deadline);
  }

  private final List<Endpoint> endpoints;
  private final ClientOptions.Values options;
  private final ChannelCredentials credentials;

  /** One thread does the I/O of all the client's channels. */
  private final EventLoopGroup eventLoop;

  /** The endpoint that answered last. */
  private volatile int current;

  private volatile boolean closed;

  // `this` guards these. A dropped channel lives on until its calls end.
  private Link link;
  private final List<ManagedChannel> channels = new ArrayList<>();

  /** Checks the address and the options, and connects to nothing. */
  Connector(String address, ClientOptions.Values options) {
    this.endpoints = Endpoint.parseList(address);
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
    for (Time.Backoff backoff = new Time.Backoff(); ; ) {
      try {
        return tryEndpoints(
            Time.in(options.timeout),
            START_LIMIT,
            (endpoint, deadline) -> {
              if (endpoint.kind() == Endpoint.Kind.RING) {
                return openRing(endpoint, deadline);
              }
              linkTo(endpoint, deadline, Time.NEVER);
              return null;
            });
      } catch (FirmlogException e) {
        if (e.reason() != Reason.REASON_UNAVAILABLE || Time.now() >= giveUp) {
          throw e;
        }
      }
      sleepUntil(Math.min(giveUp, Time.in(backoff.next())), () -> false);
    }
  }

  /** Makes a unary call. Only one that reads is sent again after it may have arrived. */
  <T> T call(Effect effect, long deadline, Function<LogServiceBlockingStub, T> method) {
    boolean changes = effect == Effect.CHANGES;
    for (Time.Backoff backoff = new Time.Backoff(); ; ) {
      Link used = null;
      try {
        used = getLink(deadline, changes ? FRESH_LINK : Time.NEVER);
        if (Time.now() >= deadline) {
          used = null;
          throw Errors.timedOut(null);
        }
        return invoke(used, deadline, method);
      } catch (FirmlogException e) {
        FirmlogException failure = changes ? e : e.withOutcome(false);
        if (failure.reason() != Reason.REASON_UNAVAILABLE) {
          throw failure;
        }
        drop(used);
        if (failure.mayBeWritten()) {
          throw failure;
        }
        sleepUntil(Math.min(deadline, Time.in(backoff.next())), () -> false);
        if (Time.now() >= deadline) {
          throw Errors.timedOut(failure);
        }
      }
    }
  }

  /** Returns the log's id, which must be {@code id} unless that is 0. */
  long findLog(String log, long id, long deadline) {
    DescribeLogRequest request = DescribeLogRequest.newBuilder().setLog(log).setLogId(id).build();
    return call(Effect.READS, deadline, stub -> stub.describeLog(request)).getLog().getId();
  }

  /** Tries each endpoint once. */
  Transport openTransport(Transport.Listener listener) {
    return tryEndpoints(
        Time.NEVER,
        ATTEMPT_LIMIT,
        (endpoint, deadline) -> {
          if (endpoint.kind() == Endpoint.Kind.RING) {
            return openRing(endpoint, deadline);
          }
          Link used = linkTo(endpoint, deadline, FRESH_LINK);
          return new GrpcTransport(used, eventLoop, listener, () -> drop(used));
        });
  }

  /** The link in use or, trying each endpoint once, a new one. */
  Link getLink(long deadline) {
    return getLink(deadline, Time.NEVER);
  }

  /** Later calls get another link. {@code failed} may be null. */
  void drop(Link failed) {
    if (failed == null) {
      return;
    }
    synchronized (this) {
      if (link == failed) {
        link = null;
      }
    }
    failed.managed.shutdown();
  }

  /** Ends early if {@code cancelled} turns true before a {@link #wakeSleepers}. */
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

  private <T> T tryEndpoints(long deadline, long lastLimit, Attempt<T> attempt) {
    FirmlogException failure = null;
    int first = current;
    for (int tried = 0; tried < endpoints.size(); tried++) {
      checkActive();
      int index = (first + tried) % endpoints.size();
      long limit = tried == endpoints.size() - 1 ? lastLimit : ATTEMPT_LIMIT;
      try {
        T result = attempt.run(endpoints.get(index), Math.min(deadline, Time.in(limit)));
        current = index;
        return result;
      } catch (FirmlogException e) {
        // The round is worth repeating if any one endpoint is.
        if (failure == null || Errors.isPermanent(failure)) {
          failure = e;
        }
      }
    }
    checkActive();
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
    return RingTransport.attach(endpoint.target(), options.spin, deadline);
  }

  private Link getLink(long deadline, long maxSilence) {
    return tryEndpoints(
        deadline, ATTEMPT_LIMIT, (endpoint, limit) -> linkTo(endpoint, limit, maxSilence));
  }

  /** Reuses the link if its daemon was heard from within {@code maxSilence}, or answers now. */
  private Link linkTo(Endpoint endpoint, long deadline, long maxSilence) {
    Link known;
    synchronized (this) {
      known = link;
    }
    if (known != null && known.endpoint == endpoint) {
      if (Time.now() - known.lastHeard <= maxSilence || probe(known, deadline) == null) {
        return known;
      }
      drop(known);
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

  /** {@code socket} is null for TCP. */
  private Link newLink(Endpoint endpoint, Path socket, long deadline) {
    ManagedChannel managed = newChannel(endpoint, socket);
    Channel channel = managed;
    if (!options.token.isEmpty()) {
      Metadata headers = new Metadata();
      headers.put(AUTHORIZATION, "Bearer " + options.token);
      channel =
          ClientInterceptors.intercept(managed, MetadataUtils.newAttachHeadersInterceptor(headers));
    }
    Link fresh =
        new Link(
            managed, channel, endpoint, socket == null ? endpoint.target() : socket.toString());
    Link loser = fresh;
    try {
      FirmlogException failure = probe(fresh, deadline);
      if (failure != null) {
        throw failure;
      }
      synchronized (this) {
        // Of several threads that connected at once, the first wins.
        if (link == null || link.endpoint != endpoint) {
          loser = link;
          link = fresh;
        }
        return link;
      }
    } finally {
      if (loser == fresh) {
        managed.shutdownNow();
      } else {
        drop(loser);
      }
    }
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
            .keepAliveTime(20, TimeUnit.SECONDS)
            .keepAliveTimeout(10, TimeUnit.SECONDS);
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
      invoke(probed, deadline, stub -> stub.getInfo(GetInfoRequest.getDefaultInstance()));
      return null;
    } catch (FirmlogException e) {
      checkActive();
      if (e.reason() == Reason.REASON_PERMISSION_DENIED) {
        return e.withOutcome(false);
      }
      return Errors.refusal(
          Reason.REASON_UNAVAILABLE,
          "cannot reach a daemon at \"" + probed.name + "\": " + e.detail());
    }
  }

  private <T> T invoke(Link used, long deadline, Function<LogServiceBlockingStub, T> method) {
    LogServiceBlockingStub stub =
        LogServiceGrpc.newBlockingStub(used.channel)
            .withDeadlineAfter(Time.until(deadline), TimeUnit.NANOSECONDS);
    try {
      T response = detached(() -> method.apply(stub));
      used.lastHeard = Time.now();
      return response;
    } catch (StatusRuntimeException e) {
      FirmlogException failure = Errors.fromGrpc(e.getStatus(), e.getTrailers());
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

  /** In a gRPC server's handler, calls would otherwise end with the request being served. */
  private static <T> T detached(Supplier<T> body) {
    Context previous = Context.ROOT.attach();
    try {
      return body.get();
    } finally {
      Context.ROOT.detach(previous);
    }
  }
}
