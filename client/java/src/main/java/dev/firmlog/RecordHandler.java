package dev.firmlog;

import dev.firmlog.v1.Record;
import java.util.List;

/** The work of {@link FirmlogClient#consume}, on the thread that called that. */
@FunctionalInterface
public interface RecordHandler<E extends Exception> {
  /**
   * Returns what to commit with the cursor, which may be an empty list. That is stored once, though
   * a record is handled again if the process dies before its commit.
   */
  List<Output> handle(Record record) throws E;
}
