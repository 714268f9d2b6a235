package dev.firmlog;

import com.google.protobuf.ByteString;
import dev.firmlog.v1.AppendRequest;
import dev.firmlog.v1.Commit;
import dev.firmlog.v1.Settlement;
import dev.firmlog.v1.Verdict;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;

/** Makes settlements, each of which fits a message. */
final class Settlements {
  /** The daemon keeps no more bytes than this. */
  private static final int MAX_ERROR_CHARS = 256;

  private Settlements() {}

  /** Runs the handler. Whatever that throws, the lease gets a settlement. */
  static Settlement handle(Job job, JobHandler handler) {
    try {
      List<Output> outputs = Objects.requireNonNull(handler.handle(job), "the handler gave null");
      Settlement.Builder done = start(job, Verdict.VERDICT_DONE, "");
      return (outputs.isEmpty() ? done : done.setCommit(commitOf(outputs))).build();
    } catch (NotDone choice) {
      Settlement.Builder chosen = start(job, choice.verdict, choice.getMessage());
      if (choice.verdict == Verdict.VERDICT_RETRY) {
        chosen.setDelayMillis(choice.delayMillis);
      }
      return chosen.build();
    } catch (Throwable failure) {
      return retry(job, failure.toString());
    }
  }

  static Settlement retry(Job job, String error) {
    return start(job, Verdict.VERDICT_RETRY, error).build();
  }

  static Settlement release(Job job) {
    return start(job, Verdict.VERDICT_RELEASE, "").build();
  }

  private static Settlement.Builder start(Job job, Verdict verdict, String error) {
    String kept = error.substring(0, Math.min(error.length(), MAX_ERROR_CHARS));
    return Settlement.newBuilder()
        .setLsn(job.record().getLsn())
        .setToken(job.delivery.getToken())
        .setVerdict(verdict)
        .setError(ByteString.copyFromUtf8(kept));
  }

  private static Commit commitOf(List<Output> outputs) {
    Packed.checkLimit("the output", outputs.size(), Packed.MAX_BATCH_RECORDS, "records");
    Map<String, AppendRequest.Builder> appends = new LinkedHashMap<>();
    outputs.forEach(output -> output.addTo(appends));
    Commit.Builder commit = Commit.newBuilder();
    appends.values().forEach(commit::addAppends);
    return Packed.check(commit.build());
  }
}
