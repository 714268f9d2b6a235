package dev.firmlog;

import java.util.List;

/**
 * One append session, over gRPC or the ring. It is called with the pipeline's lock held, except for
 * {@link #await}.
 */
interface Transport {
  /** Takes the answers of a session, in order. It throws at one that ends the session. */
  interface Sink {
    /** The first two are null, or else {@code error} is. Only a commit has any parts. */
    void onAnswer(AppendResult result, List<AppendResult> parts, FirmlogException error);
  }

  /** Answers that have come. Hands them over, and throws what ended the session, if anything. */
  interface Answers {
    void deliver(Sink sink);
  }

  /** Is told of answers by a transport that has a thread of its own. */
  interface Listener {
    void onAnswers(Transport from, Answers answers);
  }

  /** One attempt at a batch. It stays as it is whatever becomes of the batch. */
  record Attempt(
      Batch batch, List<Packed> records, byte[] clientId, long answeredBelow, boolean resent) {}

  Endpoint endpoint();

  /** Returns false if there is no room until more answers come. It may not leave before flush. */
  boolean send(Attempt attempt);

  void flush();

  /** Whether answers come from {@link #await}, and not through a listener. */
  boolean isPolled();

  /** Waits up to {@code nanos} for answers. One thread at a time, which then delivers them. */
  Answers await(long nanos);

  /** Not while a thread is in {@link #await}. */
  void close();
}
