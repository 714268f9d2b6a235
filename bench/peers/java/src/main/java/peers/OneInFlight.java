package peers;

import java.util.Map;
import java.util.concurrent.Semaphore;
import org.apache.kafka.clients.producer.ProducerInterceptor;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.clients.producer.RecordMetadata;

/**
 * Holds each send until the one before is acknowledged, and times it. By itself ProducerPerformance
 * never waits for an answer, and keeps only whole milliseconds.
 */
public final class OneInFlight implements ProducerInterceptor<byte[], byte[]> {
  // Static, since the tool makes the producer, and the producer makes this.
  static volatile Meter meter;

  private final Semaphore turn = new Semaphore(1);
  private volatile long sent;

  /** Called by the producer, which finds it by name. */
  public OneInFlight() {}

  @Override
  public ProducerRecord<byte[], byte[]> onSend(ProducerRecord<byte[], byte[]> record) {
    turn.acquireUninterruptibly();
    sent = System.nanoTime();
    return record;
  }

  @Override
  public void onAcknowledgement(RecordMetadata metadata, Exception error) {
    if (error != null) {
      Load.fail(error);
    }
    meter.answered(sent, System.nanoTime(), 1);
    turn.release();
  }

  @Override
  public void configure(Map<String, ?> settings) {}

  @Override
  public void close() {}
}
