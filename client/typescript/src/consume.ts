// "Consuming" in docs/writing-a-client.md.

import { setTimeout as sleep } from "node:timers/promises";
import { asField, encode, MAX_BATCH_BYTES, MAX_BATCH_RECORDS, pack } from "./codec";
import { cancelled, checkLimit, checkOptions, type FirmlogError, has, isTransient } from "./errors";
import type { Log } from "./log";
import type { ReadResponse } from "./messages";
import type { ConsumeOptions, Handler } from "./types";

const MAX_OUTPUT_LOGS = 255;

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
  checkOptions(options, ["untilCaughtUp", "signal"]);
  const { signal } = options;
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
        const { reason, outcome, actual } = error as FirmlogError;
        if (mayHaveLanded && reason === "conflict" && actual === nextLsn) break;
        if (isLast) throw error;
        mayHaveLanded ||= outcome === "unknown";
        if (!signal?.aborted || reason !== "cancelled") await pauseOrThrow(error);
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
        const given = (await handler(record)) ?? [];
        const outputs = given.map(({ log, record }) => ({ log, ...pack([record]) }));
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
        nextLsn = record.lsn + 1n;
        if (performance.now() - since >= 1000) await commit();
      }
    } finally {
      await commit();
    }
  }
}
