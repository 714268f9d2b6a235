// Takes appends and commits, and carries their batches over one session after another.

import { asField, lengthOf, MAX_COMMIT_BYTES, pack } from "./codec";
import { Attempts, type Connector } from "./connector";
import { cancelled, checkLimit, checkOptions, closed, FirmlogError } from "./errors";
import { invalid, isTransient, refusal } from "./errors";
import { Link, type Stream } from "./link";
import type { AppendResponse, AppendSessionResponse } from "./messages";
import { aborted, type Call, type Lane, type Queue } from "./queue";
import type { AppendOptions, AppendResult, CallOptions, Records } from "./types";

const COMMIT_FIELD = 15;
// A caller that awaits nothing cannot be held back, and is refused this far past the buffer.
const MAX_OVERFLOW_BYTES = 256 << 20;
const OPTIONS = ["timeoutMs", "signal", "fenceToken", "expectedNextLsn", "expectedKeyLsn"];
const OLD_DAEMON = /^the batch has field 1[0-5], which this daemon does not know/;
const TOO_OLD = "the daemon is too old for this client: upgrade it first";

export type Target = Pick<Call, "head" | "lane">;

// Those that are not closed, so that an exit cannot hide a loss.
const unclosed = new Set<Pipeline>();
process.on("exit", () => {
  for (const { unreported, queue } of unclosed) {
    const [failure] = unreported.values();
    if (!failure && queue.size === 0) continue;
    console.error(`firmlog: an append may be lost: ${failure?.message ?? "it had no answer yet"}`);
    process.exitCode ||= 1;
  }
});

export class Pipeline {
  /** The first failure of a `submit` since the last flush, of each writer and of all the rest. */
  readonly unreported = new Map<Lane | undefined, Error>();
  #session?: Stream;
  #oldestDone?: Promise<unknown>;
  #isClosed = false;
  #isRunning = false;
  // While a message is about to be written or is on its way, later calls merge.
  #isSending = false;

  constructor(
    readonly connector: Connector,
    readonly queue: Queue,
    readonly maxBufferedBytes: number,
  ) {
    unclosed.add(this);
    connector.lifetime.signal.addEventListener("abort", () => unclosed.delete(this));
  }

  /** Throws at once what the client itself refuses. */
  append({ head, lane }: Target, records: Records, options?: AppendOptions): Promise<AppendResult> {
    try {
      if (lane?.stopped) throw aborted(lane.stopped.failure);
      if (options) {
        checkOptions(options, OPTIONS);
        const { fenceToken = head.fenceToken, expectedNextLsn, expectedKeyLsn } = options;
        head = { ...head, fenceToken, expectedNextLsn, expectedKeyLsn };
      }
      const { bytes, count } = pack(records);
      const { answer, count: end } = this.#add({ head, lane }, bytes, count, options);
      return answer.then(({ firstLsn: base, timeUnixNanos, duplicate, logId }) => {
        const [firstLsn, lastLsn] = [base + BigInt(end - count), base + BigInt(end - 1)];
        return { firstLsn, lastLsn, timeUnixNanos, duplicate, logId };
      });
    } catch (error) {
      const failure = error instanceof FirmlogError ? error : invalid(String(error));
      if (lane) this.queue.stop(lane, failure);
      throw failure;
    }
  }

  /** Takes the pieces of an encoded Commit. */
  async commit(pieces: Uint8Array[], options: CallOptions): Promise<AppendResponse> {
    checkOptions(options, ["timeoutMs", "signal"]);
    checkLimit("a commit's encoded bytes", lengthOf(pieces), MAX_COMMIT_BYTES);
    return this.#add({ head: {} }, Buffer.concat(asField(COMMIT_FIELD, pieces)), 0, options).answer;
  }

  async ready(): Promise<void> {
    while (this.queue.size > this.maxBufferedBytes) {
      const forget = () => (this.#oldestDone = undefined);
      await (this.#oldestDone ??= this.queue.pending[0]?.answer.then(forget, forget));
    }
  }

  /** Throws the writer's failure, or with no writer the first that is not yet reported. */
  async flush(lane?: Lane): Promise<void> {
    const batches = this.queue.pending.filter(({ first }) => !lane || first.lane === lane);
    await Promise.allSettled(batches.map(({ answer }) => answer));
    await new Promise(setImmediate); // The calls' own promises settle a little later.
    const [failure] = lane ? [lane.stopped?.failure] : this.unreported.values();
    if (lane) this.unreported.delete(lane);
    else this.unreported.clear();
    if (failure) throw failure;
  }

  async close(): Promise<void> {
    this.#isClosed = true;
    await this.flush().finally(() => this.connector.close());
  }

  #add({ head, lane }: Target, bytes: Uint8Array, count: number, options?: CallOptions) {
    const signal = options?.signal;
    const deadline = performance.now() + this.connector.limit(options?.timeoutMs);
    if (this.#isClosed || signal?.aborted) throw this.#isClosed ? closed() : cancelled();
    if (this.queue.size > this.maxBufferedBytes + MAX_OVERFLOW_BYTES) {
      throw refusal("limit_reached", "too many appends are waiting: await client.ready()");
    }
    const batch = this.queue.add({ head, lane, bytes, count, deadline, signal });
    if (!this.#isRunning) void this.#run();
    this.#sendSoon();
    return batch;
  }

  #sendSoon(): void {
    if (!this.#isSending) process.nextTick(() => this.#send());
    this.#isSending = true;
  }

  #send(): void {
    const session = this.#session;
    const message = session && this.queue.take();
    this.#isSending = message !== undefined;
    if (message) session.write(message, () => session === this.#session && this.#send());
  }

  async #run(): Promise<void> {
    const { connector, queue } = this;
    this.#isRunning = true;
    for (let attempts = new Attempts(connector, Infinity); queue.size > 0;) {
      let found = await attempts.round();
      if (found instanceof Link) {
        const link = found;
        found = await this.#carry(link, () => (attempts = new Attempts(connector, Infinity)));
        attempts.reroute(link, found);
        queue.requeue(found);
      }
      queue.cause = attempts.cause;
      if (connector.route.isFinal(found)) queue.failAll(found);
      else if (queue.size > 0) await attempts.pause();
    }
    [this.#isRunning, queue.cause] = [false, undefined];
  }

  /** Runs one session, and returns what ended it. */
  async #carry(link: Link, onProgress: () => void): Promise<FirmlogError> {
    try {
      this.#session = link.open("AppendSession");
      this.#send();
      for await (const { results } of this.#session as AsyncIterable<AppendSessionResponse>) {
        for (const { stored, error } of results) {
          const failure = error && new FirmlogError(error);
          if (failure && isTransient(failure)) return failure;
          if (failure && OLD_DAEMON.test(failure.message)) return invalid(TOO_OLD);
          this.queue.answer(failure ?? stored);
        }
        onProgress();
        this.#sendSoon();
      }
      throw new Error("the daemon ended the session");
    } catch (error) {
      // Answers may have been lost with the stream, whatever its status says.
      return new FirmlogError(link.explain(error), "unknown");
    } finally {
      this.#session?.cancel();
      this.#session = undefined;
    }
  }
}
