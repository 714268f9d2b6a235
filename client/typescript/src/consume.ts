// "Consuming" in docs/writing-a-client.md.

import { setTimeout as sleep } from "node:timers/promises";
import { asField, encode, MAX_BATCH_BYTES, MAX_BATCH_RECORDS, pack } from "./codec";
import { cancelled, checkLimit, checkOptions, FirmlogError, has, isTransient } from "./errors";
import type { Log } from "./log";
import type { ReadResponse } from "./messages";
import type { ConsumeOptions, Handler } from "./types";

const [MAX_OUTPUT_LOGS, OUTPUT] = [255, ["log", "record"]];

async function pauseOrThrow(error: unknown): Promise<void> {
  if (!isTransient(error) && !has(error, "deadline_exceeded", "sequence_expired")) throw error;
  await sleep(100);
}

/** Reads through any outage. With each response comes where the cursor was at first, or 0. */
async function* readFrom(log: Log, cursor: string, { untilCaughtUp, signal }: ConsumeOptions) {
  for (let start: bigint | undefined, last: ReadResponse | undefined; ;) {
    try {
      start ??= (await log.getCursor(cursor, { signal })).nextLsn;
      const range = { fromLsn: last?.nextLsn ?? start, endLsn: last?.endLsn };
      const pinned = log.withId(last?.logId ?? log.id);
      for await (last of pinned.readBatches({ ...range, follow: !untilCaughtUp, signal })) {
        yield { ...last, start };
      }
      return;
    } catch (error) {
      if (has(error, "cursor_not_found")) start = 0n;
      else await pauseOrThrow(error);
    }
  }
}

export async function consume(log: Log, cursor: string, handler: Handler, options: ConsumeOptions) {
  const { signal } = checkOptions(options, ["untilCaughtUp", "signal"]);
  // The records for each output log, and what they add up to.
  const gathered = new Map<string, Uint8Array[]>();
  let [count, size, since, logId, expectedNextLsn, nextLsn] = [0, 0, 0, 0n, 0n, 0n];

  async function commit(): Promise<void> {
    if (nextLsn <= expectedNextLsn) return;
    const cursors = [{ log: log.name, logId, cursor, nextLsn, expectedNextLsn }];
    const pieces = [...gathered].flatMap(([log, records]) =>
      asField(1, [encode("AppendRequest", { log }), ...records]),
    );
    pieces.push(encode("Commit", { cursors }));
    [expectedNextLsn, count, size] = [nextLsn, 0, 0];
    gathered.clear();
    for (let mayHaveLanded = false; ;) {
      const isLast = Boolean(signal?.aborted);
      try {
        await log.pipeline.commit(pieces, isLast ? {} : { signal });
        break;
      } catch (error) {
        const failure = error as FirmlogError;
        if (mayHaveLanded && has(error, "conflict") && failure.actual === nextLsn) break;
        mayHaveLanded ||= failure.outcome === "unknown";
        const told = mayHaveLanded ? new FirmlogError(failure, "unknown") : failure;
        if (isLast) throw told;
        if (!signal?.aborted || !has(error, "cancelled")) await pauseOrThrow(told);
      }
    }
    since = performance.now();
  }

  for await (const response of readFrom(log, cursor, options)) {
    [logId, since] = [response.logId, performance.now()];
    expectedNextLsn ||= response.start;
    try {
      for (const record of response.records) {
        if (signal?.aborted) throw cancelled();
        const [after, given] = [record.lsn + 1n, (await handler(record)) ?? []];
        const outputs = given.map((o) => ({ ...checkOptions(o, OUTPUT), ...pack([o.record]) }));
        const logs = new Set(outputs.map(({ log }) => log));
        const bytes = outputs.reduce((sum, { size }) => sum + size, 0);
        checkLimit("one record's output logs", logs.size, MAX_OUTPUT_LOGS);
        count += checkLimit("one record's outputs", outputs.length, MAX_BATCH_RECORDS);
        size += checkLimit("the bytes of one record's outputs", bytes, MAX_BATCH_BYTES);
        const logCount = gathered.size + [...logs].filter((log) => !gathered.has(log)).length;
        if (count > MAX_BATCH_RECORDS || size > MAX_BATCH_BYTES || logCount > MAX_OUTPUT_LOGS) {
          await commit();
          [count, size] = [outputs.length, bytes];
        }
        for (const log of logs) if (!gathered.has(log)) gathered.set(log, []);
        for (const { log, bytes } of outputs) gathered.get(log)?.push(bytes);
        nextLsn = after;
        if (performance.now() - since >= 1000) await commit();
      }
    } finally {
      await commit();
    }
  }
}
