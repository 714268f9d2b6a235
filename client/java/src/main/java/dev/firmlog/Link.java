package dev.firmlog;

import com.google.common.util.concurrent.Futures;
import com.google.common.util.concurrent.ListenableFuture;
import dev.firmlog.v1.GetInfoRequest;
import dev.firmlog.v1.LogServiceGrpc;
import dev.firmlog.v1.LogServiceGrpc.LogServiceBlockingStub;
import dev.firmlog.v1.LogServiceGrpc.LogServiceFutureStub;
import dev.firmlog.v1.Reason;
import io.grpc.CallOptions;
import io.grpc.Channel;
import io.grpc.ClientCall;
import io.grpc.ClientInterceptors;
import io.grpc.Context;
import io.grpc.ManagedChannel;
import io.grpc.Metadata;
import io.grpc.MethodDescriptor;
import io.grpc.Status;
import io.grpc.StatusRuntimeException;
import io.grpc.stub.MetadataUtils;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.Function;
import java.util.function.Supplier;

/**
 * A channel to one daemon. One that fails is replaced, so that the client's own back-off applies
 * and not gRPC's. It closes when its last user releases it. Thread-safe.
 */
final class Link {
  private static final Metadata.Key<String> AUTHORIZATION =
      Metadata.Key.of("authorization", Metadata.ASCII_STRING_MARSHALLER);

  final Endpoint endpoint;

  /** For messages. */
  final String name;

  final long madeAt = Time.now();

  private final ManagedChannel managed;
  private final Channel channel;

  /** Its calls and sessions, and the connector while it is the current one. */
  private final AtomicInteger users = new AtomicInteger(1);

  private volatile long lastHeard;
  private volatile boolean silent;

  /** The caller is its first user. {@code token} may be empty. */
  Link(ManagedChannel managed, String token, Endpoint endpoint, String name) {
    this.managed = managed;
    this.endpoint = endpoint;
    this.name = name;
    if (token.isEmpty()) {
      channel = managed;
    } else {
      Metadata headers = new Metadata();
      headers.put(AUTHORIZATION, "Bearer " + token);
      channel =
          ClientInterceptors.intercept(managed, MetadataUtils.newAttachHeadersInterceptor(headers));
    }
  }

  /** Adds a user to a link that has one. */
  Link retain() {
    users.incrementAndGet();
    return this;
  }

  void release() {
    if (users.decrementAndGet() == 0) {
      managed.shutdownNow();
    }
  }

  boolean isClosed() {
    return managed.isShutdown();
  }

  void heard() {
    lastHeard = Time.now();
  }

  long lastHeard() {
    return lastHeard;
  }

  /** Ends its calls, because the daemon has stopped answering. */
  void cutOff() {
    silent = true;
    managed.shutdownNow();
  }

  boolean isSilent() {
    return silent;
  }

  /** Makes one attempt at a unary call. */
  <T> T invoke(long deadline, Function<LogServiceBlockingStub, T> method) {
    LogServiceBlockingStub stub =
        LogServiceGrpc.newBlockingStub(channel)
            .withDeadlineAfter(Time.until(deadline), TimeUnit.NANOSECONDS);
    try {
      T response = detached(() -> method.apply(stub));
      heard();
      return response;
    } catch (StatusRuntimeException e) {
      throw explain(e.getStatus(), e.getTrailers());
    }
  }

  /** Does not wait. An answer will show in {@link #lastHeard}. */
  void askForSignOfLife(long deadline) {
    LogServiceFutureStub stub =
        LogServiceGrpc.newFutureStub(channel)
            .withDeadlineAfter(Time.until(deadline), TimeUnit.NANOSECONDS);
    ListenableFuture<?> answer = detached(() -> stub.getInfo(GetInfoRequest.getDefaultInstance()));
    answer.addListener(
        () -> {
          try {
            Futures.getDone(answer);
            heard();
          } catch (ExecutionException e) {
            // Whoever asked will find that there was none.
          }
        },
        Runnable::run);
  }

  /** Its listener runs on the event loop, and must not block. */
  <Q, A> ClientCall<Q, A> newCall(MethodDescriptor<Q, A> method) {
    return detached(() -> channel.newCall(method, CallOptions.DEFAULT));
  }

  /** Converts the failure of a call on it. */
  FirmlogException explain(Status status, Metadata trailers) {
    FirmlogException failure = Errors.fromGrpc(status, trailers);
    return silent && failure.reason() == Reason.REASON_UNAVAILABLE ? Errors.wentSilent() : failure;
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
