package dev.firmlog.stock;

import com.google.protobuf.Empty;
import io.grpc.CallOptions;
import io.grpc.ChannelCredentials;
import io.grpc.ClientCall;
import io.grpc.InsecureChannelCredentials;
import io.grpc.ManagedChannel;
import io.grpc.Metadata;
import io.grpc.MethodDescriptor;
import io.grpc.MethodDescriptor.MethodType;
import io.grpc.Status;
import io.grpc.StatusException;
import io.grpc.TlsChannelCredentials;
import io.grpc.netty.NettyChannelBuilder;
import io.grpc.protobuf.ProtoUtils;
import io.grpc.stub.ClientCalls;
import io.netty.channel.MultiThreadIoEventLoopGroup;
import io.netty.channel.nio.NioIoHandler;
import io.netty.channel.socket.nio.NioDomainSocketChannel;
import java.io.File;
import java.io.IOException;
import java.net.UnixDomainSocketAddress;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Objects;
import java.util.Scanner;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.Callable;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.TimeUnit;

/** The driver of stock grpc-java. tests/interop/stock.py defines the protocol. */
public final class Driver {
  private static final Metadata.Key<byte[]> DETAILS =
      Metadata.Key.of("grpc-status-details-bin", Metadata.BINARY_BYTE_MARSHALLER);

  private ManagedChannel channel;
  private ClientCall<Empty, Empty> stream;
  private BlockingQueue<Callable<Empty>> arrivals;

  private Driver() {}

  public static void main(String[] arguments) throws Exception {
    Driver driver = new Driver();
    for (Scanner lines = new Scanner(System.in); lines.hasNextLine(); ) {
      System.out.println(driver.run(lines.nextLine().split(" ")));
    }
  }

  private Object run(String[] words) throws Exception {
    switch (words[0]) {
      case "connect" -> connect(words[1], words[2]);
      case "call" -> {
        var method = method(MethodType.UNARY, words[1]);
        return report(
            () -> ClientCalls.blockingV2UnaryCall(channel, method, options(words), request()));
      }
      case "open" -> open(words);
      case "send" -> stream.sendMessage(request());
      case "finish" -> stream.halfClose();
      case "cancel" -> stream.cancel("cancelled", null);
      default -> {
        stream.request(1);
        return report(arrivals.take());
      }
    }
    return "done";
  }

  private void connect(String target, String authority) throws IOException {
    if (channel != null) {
      channel.shutdownNow();
    }
    ChannelCredentials credentials =
        authority.equals("none")
            ? InsecureChannelCredentials.create()
            : TlsChannelCredentials.newBuilder().trustManager(new File(authority)).build();
    NettyChannelBuilder builder =
        target.startsWith("unix:")
            ? NettyChannelBuilder.forAddress(
                    UnixDomainSocketAddress.of(target.substring("unix:".length())), credentials)
                .channelType(NioDomainSocketChannel.class, UnixDomainSocketAddress.class)
                .eventLoopGroup(new MultiThreadIoEventLoopGroup(1, NioIoHandler.newFactory()))
            : NettyChannelBuilder.forTarget(target, credentials);
    channel =
        builder
            .overrideAuthority("logs.example")
            .keepAliveTime(10, TimeUnit.SECONDS)
            .keepAliveTimeout(4, TimeUnit.SECONDS)
            .build();
  }

  private void open(String[] words) {
    BlockingQueue<Callable<Empty>> own = new LinkedBlockingQueue<>();
    arrivals = own;
    stream = channel.newCall(method(MethodType.BIDI_STREAMING, words[1]), options(words));
    stream.start(
        new ClientCall.Listener<>() {
          @Override
          public void onMessage(Empty message) {
            own.add(() -> message);
          }

          @Override
          public void onClose(Status status, Metadata trailers) {
            own.add(
                () -> {
                  if (status.isOk()) {
                    return null;
                  }
                  throw status.asException(trailers);
                });
          }
        },
        new Metadata());
  }

  /** Any message passes through an Empty, as its unknown fields. */
  private static MethodDescriptor<Empty, Empty> method(MethodType type, String path) {
    var marshaller = ProtoUtils.marshaller(Empty.getDefaultInstance());
    return MethodDescriptor.newBuilder(marshaller, marshaller)
        .setType(type)
        .setFullMethodName(path.substring(1))
        .build();
  }

  private static CallOptions options(String[] words) {
    return CallOptions.DEFAULT
        .withDeadlineAfter(Long.parseLong(words[2]), TimeUnit.MILLISECONDS)
        .withCompression(words[3].equals("none") ? null : words[3]);
  }

  private static Empty request() throws IOException {
    return Empty.parseFrom(Files.readAllBytes(Path.of("in")));
  }

  private static Object report(Callable<Empty> receive) throws Exception {
    try {
      Empty response = receive.call();
      if (response == null) {
        return 0;
      }
      Files.write(Path.of("out"), response.toByteArray());
      return "message";
    } catch (StatusException e) {
      Status status = e.getStatus();
      byte[] details = e.getTrailers() == null ? null : e.getTrailers().get(DETAILS);
      Files.writeString(Path.of("out"), Objects.requireNonNullElse(status.getDescription(), ""));
      Files.write(Path.of("details"), Objects.requireNonNullElse(details, new byte[0]));
      return status.getCode().value();
    }
  }
}
