package dev.firmlog;

import java.util.List;

/** The work of {@link FirmlogClient#work}, on as many threads as its concurrency. */
@FunctionalInterface
public interface JobHandler {
  /**
   * Returns what to append as the record is settled as done, which may be an empty list. That is
   * stored once, though a record may be handled again. Anything that it throws is a retry with that
   * text, except a {@link NotDone}.
   */
  List<Output> handle(Job job) throws Exception;
}
