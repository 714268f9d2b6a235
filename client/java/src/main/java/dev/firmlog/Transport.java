package dev.firmlog;

import java.util.List;

/**
 * One append session, over gRPC or the ring. It is called with the pipeline's lock held, except for
 * {@link #await}.
 */
interface Transport {
  /** Takes the answers of a session, in order. */
  interface Sink {
    void onStored(AppendResult result);

    void onFailed(FirmlogException error);
  }

  /** Answers that have come. Hands them over, and returns what ended the session or else null. */
  interface Answers {
    FirmlogException deliver(Sink sink);
  }

  /** Is told of answers by a transport that has a thread of its own. */
  interface Listener {
    void onAnswers(Transport from, Answers answers);
  }

  /** One attempt at a batch. It stays as it is whatever becomes of the batch. */
  record Attempt(
      Lane lane,
      List<Packed> records,
      int bytes,
      String producer,
      long sequence,
      long fenceToken,
      AppendOptions options,
      boolean resume) {}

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
