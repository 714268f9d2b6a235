package dev.firmlog;

import dev.firmlog.v1.Delivery;
import dev.firmlog.v1.Record;

/** One attempt at a queue's record, as a {@link JobHandler} gets it. Thread-safe. */
public final class Job {
  final Delivery delivery;

  private volatile boolean leaseLost;

  Job(Delivery delivery) {
    this.delivery = delivery;
  }

  /** The record, with its LSN and time. */
  public Record record() {
    return delivery.getRecord();
  }

  /** Which attempt this is, from 1. */
  public int attempt() {
    return delivery.getAttempt();
  }

  /**
   * Whether the record is no longer this worker's, so that the handler's result will be ignored.
   * The handler's thread is interrupted when that happens.
   */
  public boolean isLeaseLost() {
    return leaseLost;
  }

  void loseLease() {
    leaseLost = true;
  }
}
