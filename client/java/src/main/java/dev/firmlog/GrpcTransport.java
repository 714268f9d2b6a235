package dev.firmlog;

import com.google.protobuf.UnsafeByteOperations;
import dev.firmlog.v1.AppendRequest;
import dev.firmlog.v1.AppendResponse;
import dev.firmlog.v1.AppendSessionRequest;
import dev.firmlog.v1.AppendSessionResponse;
import dev.firmlog.v1.LogServiceGrpc;
import io.grpc.ClientCall;
import io.grpc.Metadata;
import io.grpc.Status;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.Executor;
import java.util.concurrent.RejectedExecutionException;

/**
 * An append session over gRPC. Only the event loop touches the call. It also encodes the messages,
 * so that callers do not hold the pipeline's lock for that.
 */
final class GrpcTransport implements Transport {
  private static final int MAX_MESSAGE_BATCHES = 1024;

  /** In packed bytes. Batches join a message up to this, far below gRPC's 4 MiB. */
  private static final int MAX_MESSAGE_BYTES = 512 << 10;

  private static final int BATCH_OVERHEAD_BYTES = 320;

  /** gRPC would buffer without limit. The daemon takes no more than this at a time anyway. */
  private static final int MAX_UNANSWERED_BYTES = 4 << 20;

  // A message costs far more than a record. With few small ones unanswered, concurrent calls merge
  // while they wait for their turn.
  private static final int SMALL_MESSAGE_BYTES = 64 << 10;
  private static final int MAX_SMALL_MESSAGES = 2;

  /** An unanswered message. {@code end} counts the batches up to its last. */
  private record Message(long end, int bytes) {}

  private final Link link;
  private final Executor eventLoop;
  private final Listener listener;
  private final Runnable onEnd;

  /** Starts with the first message, by when the pipeline knows of this transport. */
  private ClientCall<AppendSessionRequest, AppendSessionResponse> call;

  // The pipeline's lock guards the rest.
  private List<Attempt> next = new ArrayList<>();
  private int nextBytes;
  private final ArrayDeque<Message> unanswered = new ArrayDeque<>();
  private int unansweredBytes;
  private int smallMessages;

  /** Messages that the event loop is yet to write. Calls merge in the meantime. */
  private int unwritten;

  private long sent;
  private long answered;

  /** Releases {@code link} when it is closed. */
  GrpcTransport(Link link, Executor eventLoop, Listener listener, Runnable onEnd) {
    this.link = link;
    this.eventLoop = eventLoop;
    this.listener = listener;
    this.onEnd = onEnd;
  }

  @Override
  public Endpoint endpoint() {
    return link.endpoint;
  }

  @Override
  public boolean send(Attempt attempt) {
    int bytes = attempt.batch().bytes + BATCH_OVERHEAD_BYTES;
    if (next.size() == MAX_MESSAGE_BATCHES || nextBytes + bytes > MAX_MESSAGE_BYTES) {
      flush();
    }
    if (unwritten > 0
        || smallMessages == MAX_SMALL_MESSAGES
        || unansweredBytes >= MAX_UNANSWERED_BYTES) {
      return false;
    }
    next.add(attempt);
    nextBytes += bytes;
    return true;
  }

  @Override
  public void flush() {
    if (next.isEmpty()) {
      return;
    }
    List<Attempt> attempts = next;
    sent += attempts.size();
    unanswered.add(new Message(sent, nextBytes));
    unansweredBytes += nextBytes;
    smallMessages += nextBytes < SMALL_MESSAGE_BYTES ? 1 : 0;
    next = new ArrayList<>();
    nextBytes = 0;
    unwritten++;
    eventLoop.execute(() -> write(attempts));
  }

  @Override
  public boolean isPolled() {
    return false;
  }

  @Override
  public Answers await(long nanos) {
    throw new AssertionError("gRPC is not polled");
  }

  @Override
  public void close() {
    try {
      eventLoop.execute(
          () -> {
            if (call != null) {
              call.cancel("the session was closed", null);
            }
            link.release();
          });
    } catch (RejectedExecutionException e) {
      return; // The client is closed, and has ended every call.
    }
  }

  private void write(List<Attempt> attempts) {
    if (call == null) {
      call = link.newCall(LogServiceGrpc.getAppendSessionMethod());
      call.start(new Responses(), new Metadata());
      call.request(Integer.MAX_VALUE);
    }
    AppendSessionRequest.Builder message = AppendSessionRequest.newBuilder();
    for (Attempt attempt : attempts) {
      Batch batch = attempt.batch();
      AppendRequest.Builder request =
          AppendRequest.newBuilder()
              .setLog(batch.lane.log)
              .setLogId(batch.logId)
              .setProducer(batch.lane.options.producer())
              .setSequence(batch.sequence)
              .setFenceToken(batch.fenceToken)
              .setExpectedNextLsn(batch.options.expectedNextLsn())
              .setClientId(UnsafeByteOperations.unsafeWrap(attempt.clientId()))
              .setBatchNumber(batch.number)
              .setAnsweredBelow(attempt.answeredBelow())
              .setAfterBatch(batch.afterBatch)
              .setResent(attempt.resent());
      batch.options.expectedKeyLsn().ifPresent(request::setExpectedKeyLsn);
      for (Packed records : attempt.records()) {
        records.addTo(request);
      }
      message.addBatches(request);
    }
    call.sendMessage(message.build());
    listener.onAnswers(this, sink -> unwritten--);
  }

  private void deliver(AppendSessionResponse response, Sink sink) {
    answered += response.getResultsCount();
    while (!unanswered.isEmpty() && unanswered.element().end() <= answered) {
      int bytes = unanswered.remove().bytes();
      unansweredBytes -= bytes;
      smallMessages -= bytes < SMALL_MESSAGE_BYTES ? 1 : 0;
    }
    for (dev.firmlog.v1.AppendSessionResult result : response.getResultsList()) {
      if (result.hasStored()) {
        AppendResponse stored = result.getStored();
        boolean duplicate = stored.getDuplicate();
        sink.onAnswer(
            resultOf(stored, duplicate),
            stored.getPartsCount() == 0
                ? List.of()
                : stored.getPartsList().stream().map(part -> resultOf(part, duplicate)).toList(),
            null);
      } else {
        sink.onAnswer(null, null, new FirmlogException(result.getError(), null));
      }
    }
  }

  private static AppendResult resultOf(AppendResponse stored, boolean duplicate) {
    return new AppendResult(
        stored.getFirstLsn(),
        stored.getLastLsn(),
        stored.getTimeUnixNanos(),
        duplicate,
        stored.getLogId());
  }

  private final class Responses extends ClientCall.Listener<AppendSessionResponse> {
    @Override
    public void onMessage(AppendSessionResponse response) {
      link.heard();
      listener.onAnswers(GrpcTransport.this, sink -> deliver(response, sink));
    }

    @Override
    public void onClose(Status status, Metadata trailers) {
      onEnd.run();
      FirmlogException end = link.explain(status, trailers);
      FirmlogException failure =
          Errors.isPermanent(end) || Errors.isGroupRefusal(end)
              ? end.withOutcome(true)
              : Errors.lost("the session with the daemon ended: " + end.detail());
      listener.onAnswers(
          GrpcTransport.this,
          sink -> {
            throw failure;
          });
    }
  }
}
