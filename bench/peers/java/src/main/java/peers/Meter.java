package peers;

import java.util.Locale;

/**
 * Counts what is answered after the warm-up, keeping the top 8 bits of each latency as {@code
 * firmlog bench} does. Times are those of {@link System#nanoTime}. Not thread-safe.
 */
final class Meter {
  private static final int FRACTION_BITS = 7;

  final long start = System.nanoTime();
  final long end;

  private final long from;
  private final long[] buckets = new long[Long.SIZE << FRACTION_BITS];
  private long calls;
  private long records;
  private long last;

  Meter(Load.Request request) {
    from = start + (long) (request.warmup() * 1e9);
    end = from + (long) (request.seconds() * 1e9);
  }

  void answered(long due, long now, int count) {
    if (now < from) {
      return;
    }
    long nanos = now - due;
    int shift = Long.SIZE - Long.numberOfLeadingZeros(nanos >> (FRACTION_BITS + 1));
    buckets[(shift << FRACTION_BITS) + (int) (nanos >> shift)]++;
    calls++;
    records += count;
    last = Math.max(last, now);
  }

  String json() {
    if (calls == 0) {
      throw new IllegalStateException("nothing was measured");
    }
    return String.format(
        Locale.ROOT,
        "{\"records_per_second\":%f,\"p50_us\":%f,\"p99_us\":%f,\"p99_9_us\":%f}",
        records * 1e9 / (last - from),
        micros(0.5),
        micros(0.99),
        micros(0.999));
  }

  private double micros(double share) {
    int bucket = 0;
    for (long seen = buckets[0]; seen < Math.ceil(calls * share); seen += buckets[bucket]) {
      bucket++;
    }
    int shift = Math.max(bucket >> FRACTION_BITS, 1) - 1;
    long topBits = bucket - ((long) shift << FRACTION_BITS);
    return (((topBits + 1) << shift) - 1) / 1e3;
  }
}
