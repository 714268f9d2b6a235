package peers;

import io.aeron.Aeron;
import io.aeron.Publication;
import io.aeron.archive.client.AeronArchive;
import io.aeron.archive.codecs.SourceLocation;
import io.aeron.archive.status.RecordingPos;
import org.agrona.concurrent.UnsafeBuffer;
import org.agrona.concurrent.status.CountersReader;

/**
 * One recorded publication over IPC. A record is acknowledged when the recording's position passes
 * it, which the archive publishes after its sync.
 */
final class AeronPeer implements Load.Peer {
  private static final int STREAM = 1001;
  private static final String CONTROL = "aeron:ipc?term-length=64k";

  private final UnsafeBuffer body = new UnsafeBuffer(Load.BODY);
  private final Publication publication;
  private final CountersReader counters;
  private final int recorded;

  AeronPeer(String directory) {
    Aeron aeron = Aeron.connect(new Aeron.Context().aeronDirectoryName(directory));
    AeronArchive archive =
        AeronArchive.connect(
            new AeronArchive.Context()
                .aeron(aeron)
                .controlRequestChannel(CONTROL)
                .controlResponseChannel(CONTROL));
    archive.startRecording("aeron:ipc", STREAM, SourceLocation.LOCAL);
    // With one writer, the exclusive kind is the faster.
    publication = aeron.addExclusivePublication("aeron:ipc?term-length=16m|sparse=false", STREAM);
    counters = aeron.countersReader();
    int counter;
    do {
      Thread.yield();
      counter =
          RecordingPos.findCounterIdBySession(
              counters, publication.sessionId(), archive.archiveId());
    } while (counter == CountersReader.NULL_COUNTER_ID);
    recorded = counter;
  }

  @Override
  public Meter run(Load.Request request) {
    if (!request.kind().equals("append")
        || request.threads() * request.batch() * request.logs() != 1
        || Integer.bitCount(request.depth()) != 1) {
      throw new IllegalArgumentException("cannot do " + request);
    }
    int mask = request.depth() - 1;
    long[] positions = new long[request.depth()];
    long[] dues = new long[request.depth()];
    long sent = 0;
    long answered = 0;
    Meter meter = new Meter(request);
    for (long now = meter.start; now < meter.end || answered < sent; ) {
      long before = sent + answered;
      long due = request.rate() == 0 ? now : meter.start + request.due(sent);
      if (now < meter.end && due <= now && sent - answered <= mask) {
        long position = publication.offer(body);
        if (position > 0) {
          positions[(int) sent & mask] = position;
          dues[(int) sent++ & mask] = due;
        } else if (position != Publication.BACK_PRESSURED && position != Publication.ADMIN_ACTION) {
          throw new IllegalStateException(Publication.errorString(position));
        }
      }
      long durable = counters.getCounterValue(recorded);
      now = System.nanoTime();
      while (answered < sent && positions[(int) answered & mask] <= durable) {
        meter.answered(dues[(int) answered++ & mask], now, 1);
      }
      if (sent + answered == before) {
        Thread.yield();
      }
    }
    return meter;
  }
}
