package dev.firmlog;

import java.security.SecureRandom;
import java.util.Base64;

/** One writer's appends, or all the independent ones to one log. The pipeline's lock guards it. */
final class Lane {
  private static final SecureRandom RANDOM = new SecureRandom();

  final String log;
  final long logId;
  final long fenceToken;
  final boolean isWriter;

  /** The caller chose the producer. */
  final boolean isNamed;

  final boolean merges;

  /** Empty if batches are never sent twice. */
  String producer;

  long nextSequence;
  int inFlight;

  /** Its newest batch, while later calls can still join that. */
  Batch open;

  /** The name may now belong to another log. */
  boolean stale;

  /** The writer takes no more appends. */
  boolean closed;

  /** A writer's batches past this ordinal must not commit. */
  long stoppedAt = Long.MAX_VALUE;

  /** What stopped the writer, or null. */
  FirmlogException failure;

  /** {@code writer} is null for independent appends. */
  Lane(String log, long logId, WriterOptions writer, long nextSequence, boolean exactlyOnce) {
    this.log = log;
    this.logId = logId;
    this.nextSequence = nextSequence;
    isWriter = writer != null;
    fenceToken = isWriter ? writer.fenceToken() : 0;
    isNamed = isWriter && !writer.producer().isEmpty();
    merges = !isWriter || writer.sequence() == 0;
    producer = isNamed ? writer.producer() : exactlyOnce ? temporaryProducer() : "";
  }

  void changeProducer() {
    producer = temporaryProducer();
    nextSequence = 1;
  }

  /** Returns whether this is now a writer's earliest failure. */
  boolean stop(long ordinal, FirmlogException error) {
    if (!isWriter || ordinal > stoppedAt) {
      return false;
    }
    stoppedAt = ordinal;
    failure = error;
    return true;
  }

  private static String temporaryProducer() {
    // Short, to leave room for the record in a ring slot.
    byte[] bits = new byte[12];
    RANDOM.nextBytes(bits);
    String name = Base64.getUrlEncoder().encodeToString(bits);
    return "~" + (name.startsWith("-") ? "_" + name.substring(1) : name);
  }
}
