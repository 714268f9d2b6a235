package dev.firmlog;

import dev.firmlog.v1.LogServiceGrpc;
import dev.firmlog.v1.ReadRequest;
import dev.firmlog.v1.ReadResponse;
import dev.firmlog.v1.Reason;
import dev.firmlog.v1.Record;
import io.grpc.ClientCall;
import io.grpc.Metadata;
import io.grpc.Status;
import java.util.Collections;
import java.util.Iterator;
import java.util.NoSuchElementException;
import java.util.Optional;
import java.util.Spliterator;
import java.util.Spliterators;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.RejectedExecutionException;
import java.util.concurrent.TimeUnit;
import java.util.function.Consumer;
import java.util.stream.Stream;
import java.util.stream.StreamSupport;

/**
 * Records in LSN order or its reverse. After a lost connection it resumes by itself, with no gap
 * and no repeat. Unless it follows, it fails once it has waited the client's timeout for a
 * response.
 *
 * <p>Read it once, either as records or with {@link #nextBatch}, from one thread at a time. Any
 * thread may close it. Failures, such as an unknown log, are thrown by the methods that read.
 */
public final class LogReader implements Iterable<Record>, AutoCloseable {
  /** A response or, if that is null, the end of the call; {@code failure} is null at a good end. */
  private record Event(ReadResponse response, FirmlogException failure) {}

  /** A short timeout does not make a following read leave a daemon that is only busy. */
  private static final long FOLLOWING_LEAST_LIMIT = 2 * Time.SECOND;

  private static final long SIGN_PERIOD = 50 * Time.MILLISECOND;

  private final Connector connector;

  /** On the daemon's silence. */
  private final long limit;

  /** The request that resumes after the last response. */
  private final ReadRequest.Builder request;

  private boolean begun;
  private boolean ended;

  /** Whether the latest call has had a response. */
  private boolean opened;

  private long giveUp;
  private FirmlogException failure;
  private Iterator<Record> records = Collections.emptyIterator();

  /** Of the latest call, which releases it. */
  private Link link;

  /** Holds at most one response, which is all that the call is asked for. */
  private BlockingQueue<Event> events;

  // `this` guards changes to these, and the use of the call.
  private ClientCall<ReadRequest, ReadResponse> call;
  private volatile boolean cancelled;

  LogReader(Connector connector, ReadRequest request, long timeout) {
    this.connector = connector;
    this.request = request.toBuilder();
    limit = request.getFollow() ? Math.max(timeout, FOLLOWING_LEAST_LIMIT) : timeout;
  }

  /**
   * Waits for the daemon's next response, which also says where to resume, whether the reader has
   * caught up, and how far a search has got. It may have no records; the first never has. Empty
   * once the read has ended.
   */
  public Optional<ReadResponse> nextBatch() {
    if (!ended) {
      try {
        ReadResponse response = receive();
        if (response != null) {
          return Optional.of(response);
        }
      } catch (FirmlogException e) {
        failure = e.withOutcome(false);
      }
      end();
    }
    if (failure != null) {
      throw failure.copy();
    }
    return Optional.empty();
  }

  @Override
  public Iterator<Record> iterator() {
    return new Iterator<>() {
      @Override
      public boolean hasNext() {
        while (!records.hasNext() || cancelled) {
          Optional<ReadResponse> batch = nextBatch();
          if (batch.isEmpty()) {
            return records.hasNext();
          }
          records = batch.get().getRecordsList().iterator();
        }
        return true;
      }

      @Override
      public Record next() {
        if (!hasNext()) {
          throw new NoSuchElementException();
        }
        return records.next();
      }
    };
  }

  /** The records. Closing the stream closes the reader. */
  public Stream<Record> stream() {
    int traits = Spliterator.ORDERED | Spliterator.NONNULL;
    return StreamSupport.stream(Spliterators.spliteratorUnknownSize(iterator(), traits), false)
        .onClose(this::close);
  }

  /** Ends the read. If it had more to come, a thread that reads gets {@code REASON_CANCELLED}. */
  @Override
  public void close() {
    cancelled = true;
    cancelCall();
    connector.wakeSleepers();
  }

  /** Returns null at the end of the read. */
  private ReadResponse receive() {
    giveUp = request.getFollow() ? Time.NEVER : Time.in(limit);
    long refusedUntil = Time.NEVER;
    FirmlogException cause = null;
    for (Time.Backoff backoff = new Time.Backoff(); ; ) {
      checkActive();
      try {
        if (events == null) {
          link = null;
          link = connector.getLink(giveUp);
          startCall(link);
        }
        Event event = take();
        if (event.failure() != null) {
          events = null;
          throw event.failure();
        }
        if (event.response() == null) {
          return null;
        }
        // That a call opens does not show that the read can go on.
        boolean resumed = begun && !opened;
        advance(event.response());
        if (!resumed) {
          return event.response();
        }
      } catch (InterruptedException e) {
        throw Errors.interrupted();
      } catch (FirmlogException e) {
        checkActive();
        if (e.reason() == Reason.REASON_DEADLINE_EXCEEDED) {
          throw Errors.timedOut(cause);
        } else if (foundLaggard(e)) {
          request.setAllowStale(false);
        } else if (!connector.reroute(link, e)) {
          throw e;
        }
        // With one address, a member that was removed or cut off leads nowhere.
        boolean stranded = e.reason() == Reason.REASON_NOT_LEADER && connector.route.isLone();
        refusedUntil = stranded ? Math.min(refusedUntil, Time.in(limit)) : Time.NEVER;
        if (Time.now() >= refusedUntil) {
          throw e;
        }
        cause = cause == null || Time.now() < giveUp ? Errors.blame(cause, e) : cause;
        connector.pause(backoff, giveUp, () -> cancelled);
        if (Time.now() >= giveUp) {
          throw Errors.timedOut(cause);
        }
      }
    }
  }

  /** Gives the call up, as a failure, if its daemon is silent. */
  private Event take() throws InterruptedException {
    boolean follows = request.getFollow();
    long deadline = follows ? Time.in(limit) : giveUp;
    // The daemon is also quiet while it walks back through a key's history. A sign of life then
    // puts the deadline off.
    boolean mayBeQuiet = opened && (follows || !request.getKey().isEmpty());
    while (mayBeQuiet) {
      Event event = events.poll(Time.until(deadline) - limit / 2, TimeUnit.NANOSECONDS);
      if (event != null) {
        return event;
      }
      long asked = Time.now();
      link.askForSignOfLife(deadline);
      while (link.lastHeard() < asked && Time.now() < deadline) {
        event = events.poll(Math.min(Time.until(deadline), SIGN_PERIOD), TimeUnit.NANOSECONDS);
        if (event != null) {
          return event;
        }
      }
      mayBeQuiet = link.lastHeard() >= asked;
      deadline = mayBeQuiet ? Time.in(limit) : deadline;
      giveUp = Math.max(giveUp, deadline);
    }
    Event event = events.poll(Time.until(deadline), TimeUnit.NANOSECONDS);
    if (event != null) {
      return event;
    }
    cancelCall();
    return new Event(null, follows ? Errors.wentSilent() : Errors.timedOut(null));
  }

  /** Whether a stale read may have resumed on a member that is behind the last. */
  private boolean foundLaggard(FirmlogException refusal) {
    return switch (refusal.reason()) {
      case REASON_OUT_OF_RANGE, REASON_LOG_NOT_FOUND, REASON_LOG_REPLACED ->
          begun && request.getAllowStale();
      default -> false;
    };
  }

  private void checkActive() {
    if (cancelled) {
      throw Errors.refusal(Reason.REASON_CANCELLED, "the reader was closed");
    }
    connector.checkActive();
  }

  private synchronized void startCall(Link used) {
    try {
      checkActive();
    } catch (FirmlogException e) {
      used.release();
      throw e;
    }
    BlockingQueue<Event> queue = new LinkedBlockingQueue<>();
    events = queue;
    opened = false;
    call = used.newCall(LogServiceGrpc.getReadMethod());
    call.start(
        new ClientCall.Listener<>() {
          @Override
          public void onMessage(ReadResponse response) {
            used.heard();
            queue.add(new Event(response, null));
          }

          @Override
          public void onClose(Status status, Metadata trailers) {
            queue.add(new Event(null, status.isOk() ? null : used.explain(status, trailers)));
            used.release();
          }
        },
        new Metadata());
    call.sendMessage(request.build());
    call.halfClose();
    call.request(1);
  }

  private void advance(ReadResponse response) {
    if (!response.getSearching() && (request.getReverse() || request.getFiltersCount() > 0)) {
      throw Errors.refusal(
          Reason.REASON_INVALID_ARGUMENT, "this daemon is too old to filter or reverse a read");
    }
    begun = true;
    opened = true;
    long since = request.getSinceUnixNanos(); // That time may be yet to come.
    if (request.hasSinceUnixNanos()
        && (!request.hasMinTimeUnixNanos() || request.getMinTimeUnixNanos() < since)) {
      request.setMinTimeUnixNanos(since);
    }
    request.setLogId(response.getLogId());
    if (response.getNextLsn() != 0) {
      request.setFromLsn(response.getNextLsn());
    }
    if (response.getEndLsn() != 0) {
      request.setEndLsn(response.getEndLsn());
    }
    if (request.getLimit() != 0) {
      request.setLimit(request.getLimit() - response.getRecordsCount());
      if (request.getLimit() == 0) {
        end();
        return;
      }
    }
    withCall(running -> running.request(1));
  }

  private void end() {
    ended = true;
    cancelCall();
  }

  private void cancelCall() {
    withCall(running -> running.cancel("the read is over", null));
  }

  private synchronized void withCall(Consumer<ClientCall<?, ?>> action) {
    try {
      if (call != null) {
        action.accept(call);
      }
    } catch (RejectedExecutionException e) {
      call = null; // The client is closed, and its event loop has ended.
    }
  }
}
