package dev.firmlog;

import java.time.Duration;
import java.util.concurrent.TimeUnit;

/** Monotonic nanoseconds that are never negative, so that deadlines compare as numbers. */
final class Time {
  static final long NEVER = Long.MAX_VALUE;
  static final long MILLISECOND = 1_000_000;
  static final long SECOND = 1000 * MILLISECOND;

  private static final long ORIGIN = System.nanoTime();

  private Time() {}

  static long now() {
    return System.nanoTime() - ORIGIN;
  }

  /** Saturates; a negative duration counts as none. */
  static long nanos(Duration duration) {
    return Math.max(0, TimeUnit.NANOSECONDS.convert(duration));
  }

  static long in(long nanos) {
    long now = now();
    return nanos >= NEVER - now ? NEVER : now + nanos;
  }

  static long until(long time) {
    return time - now();
  }

  /** A time by both clocks, since the monotonic one stands still while the host is suspended. */
  record Moment(long monotonic, long wallMillis) {
    Moment() {
      this(now(), System.currentTimeMillis());
    }

    /** By the clock that has gone further. */
    long age() {
      long byWall = TimeUnit.MILLISECONDS.toNanos(System.currentTimeMillis() - wallMillis);
      return Math.max(now() - monotonic, byWall);
    }
  }

  /** The pauses between attempts: none, then 10 ms, doubling up to a limit. */
  static final class Backoff {
    private long pause;

    long next(long limit) {
      long current = Math.min(pause, limit);
      pause = Math.max(2 * current, 10 * MILLISECOND);
      return current;
    }

    void reset() {
      pause = 0;
    }
  }
}
