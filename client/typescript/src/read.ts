// A read that resumes with no gap and no repeat.

import { encode } from "./codec";
import { Attempts, type Connector, onAbort } from "./connector";
import { FirmlogError, has, invalid, timedOut } from "./errors";
import type { Link } from "./link";
import type { ReadRequest, ReadResponse } from "./messages";

/** Makes one Read call. Only the time that it waits for the daemon counts towards `limitMs`. */
async function* responses(link: Link, request: ReadRequest, attempts: Attempts, limitMs: number) {
  const bytes = encode("ReadRequest", request);
  const stream = link.open("Read").end(bytes);
  const incoming = stream[Symbol.asyncIterator]() as AsyncIterator<ReadResponse>;
  const stopListening = onAbort(attempts.signals, () => stream.cancel());
  let [ticks, heardAt, mayBeQuiet] = [0, link.heardAt, false];
  const tick = () => {
    if (mayBeQuiet && link.heardAt !== heardAt) [ticks, heardAt] = [0, link.heardAt];
    if (++ticks === 4) void link.probe();
    if (ticks < 8) return;
    if (request.follow && link.heardAt === heardAt) link.close("the daemon stopped answering");
    stream.cancel();
  };
  try {
    for (;;) {
      if (attempts.isCancelled) throw attempts.end();
      [ticks, heardAt] = [0, link.heardAt];
      const timer = setInterval(tick, limitMs / 8);
      const next = await incoming.next().finally(() => clearInterval(timer));
      if (next.done) return;
      yield next.value;
      // The daemon is also quiet while it walks back through a key's history.
      mayBeQuiet = Boolean(request.follow || request.key?.length);
    }
  } catch (error) {
    throw ticks >= 8 && !request.follow ? timedOut() : error;
  } finally {
    stopListening();
    stream.cancel();
  }
}

const countGiven = (...values: unknown[]) => values.filter((value) => value !== undefined).length;

function check(request: ReadRequest): void {
  encode("ReadRequest", request); // Which checks the types.
  if (countGiven(request.fromLsn, request.sinceUnixNanos, request.last, request.cursor) > 1) {
    throw invalid("give at most one of fromLsn, sinceUnixNanos, last and cursor");
  }
  // The daemon would see only the last of several.
  for (const { regex, header, headerName, key } of [request.filters ?? []].flat()) {
    if (countGiven(regex, header, headerName, key) !== 1) {
      throw invalid("give each filter one of regex, header, headerName and key");
    }
  }
}

export async function* read(connector: Connector, request: ReadRequest, signal?: AbortSignal) {
  check(request);
  const { fromLsn, sinceUnixNanos, last, cursor, ...kept } = request;
  let start: ReadRequest = { fromLsn, sinceUnixNanos, last, cursor };
  const searches = kept.reverse || [kept.filters ?? []].flat().length > 0;
  // The time that it starts at may be yet to come.
  const { follow, minTimeUnixNanos: least = sinceUnixNanos } = kept;
  const minTimeUnixNanos = sinceUnixNanos && sinceUnixNanos > (least ?? 0) ? sinceUnixNanos : least;
  // A short timeout does not make a following read leave a daemon that is only busy.
  const { timeoutMs } = connector;
  const limitMs = follow ? Math.min(Math.max(timeoutMs, 2000), 30_000) : timeoutMs;
  const renew = () => new Attempts(connector, follow ? Infinity : limitMs, signal);
  for (let [attempts, hasBegun, refusedUntil] = [renew(), false, Infinity]; ;) {
    const link = await attempts.link();
    let isResuming = hasBegun;
    try {
      for await (const response of responses(link, request, attempts, limitMs)) {
        const { records, nextLsn, logId, searching } = response;
        if (searches && !searching)
          throw invalid("this daemon is too old to filter or reverse a read");
        if (nextLsn) start = { fromLsn: nextLsn };
        const endLsn = response.endLsn || request.endLsn;
        const limit = request.limit ? BigInt(request.limit) - BigInt(records.length) : undefined;
        request = { ...kept, ...start, logId, endLsn, limit, minTimeUnixNanos };
        // That a call opens does not show that the read can go on.
        if (!isResuming) {
          yield response;
          [attempts, refusedUntil] = [renew(), Infinity];
        }
        [hasBegun, isResuming] = [true, false];
        if (limit === 0n) break;
      }
      return;
    } catch (caught) {
      const error = attempts.isCancelled ? attempts.end() : link.explain(caught);
      // A stale read may have resumed on a member that is behind the last.
      const isBehind = has(error, "out_of_range", "log_not_found", "log_replaced");
      if (isBehind && hasBegun && kept.allowStale) request.allowStale = kept.allowStale = false;
      else if (!attempts.reroute(link, error)) throw new FirmlogError(error, "not_written");
      // With one address, a member that was removed or cut off leads nowhere.
      const isStranded = error.reason === "not_leader" && connector.route.isLone;
      refusedUntil = isStranded ? Math.min(refusedUntil, performance.now() + limitMs) : Infinity;
      if (performance.now() >= refusedUntil) throw new FirmlogError(error, "not_written");
    }
    await attempts.pause();
  }
}
