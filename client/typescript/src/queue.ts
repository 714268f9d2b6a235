// The rules for batches in docs/writing-a-client.md. It does no I/O.

import { randomBytes } from "node:crypto";
import { asField, encode } from "./codec";
import { onAbort } from "./connector";
import { cancelled, FirmlogError, has, refusal, timedOut } from "./errors";
import type { AppendRequest, AppendResponse } from "./messages";

// The daemon recognizes a retry of so many of a client's batches, and of a producer's.
const [CLIENT_WINDOW, PRODUCER_WINDOW] = [2048, 64];
// A minute short of when the daemon forgets a quiet client.
const RESEND_LIMIT_MS = 240_000;
// Merging stops here, so that a backlog goes out as a pipeline of batches.
const MAX_MERGED_BYTES = 64 << 10;
// Merged calls share the latest of their deadlines.
const MAX_DEADLINE_SPREAD_MS = 10;
const [MAX_MESSAGE_BATCHES, MAX_MESSAGE_BYTES] = [1024, 1 << 20];
// What a call takes of the buffer, besides its records.
const CALL_OVERHEAD_BYTES = 128;
const MAX_KNOWN_LOGS = 100_000;

/** A writer's state. One that `repeats` was given its sequence, and must not merge. */
export interface Lane {
  named?: { producer: string; sequence: bigint };
  repeats: boolean;
  lastBatch: number;
  /** Its earliest failure, and the number of the batch that had it. */
  stopped?: { failure: FirmlogError; number: number };
}

/** A commit has an empty `head`, and a `count` of 0. */
export interface Call {
  head: AppendRequest;
  lane?: Lane;
  bytes: Uint8Array;
  count: number;
  deadline: number;
  signal?: AbortSignal;
}

export const aborted = ({ message }: FirmlogError) =>
  refusal("aborted", `an earlier append of this writer failed: ${message}`);

class Batch {
  readonly pieces: Uint8Array[];
  settle?: (result: AppendResponse | FirmlogError) => void;
  readonly answer = new Promise<AppendResponse>((resolve, reject) => {
    this.settle = (result) => (result instanceof FirmlogError ? reject(result) : resolve(result));
  });
  size = 0;
  count = 0;
  deadline = 0;
  /** By the wall clock, which goes on while the machine is suspended. */
  resendUntil = Infinity;
  isInFlight = false;
  isInDoubt = false;
  stopListening?: () => void;

  constructor(
    readonly number: number,
    readonly first: Call,
    readonly logId: AppendRequest["logId"],
    readonly afterBatch = first.lane?.lastBatch,
  ) {
    this.pieces = [encode("AppendRequest", { ...first.head, logId, ...first.lane?.named })];
  }

  admits({ head, bytes, deadline, signal }: Call): boolean {
    const { first } = this;
    // A record takes at least 2 bytes, so this also keeps a batch within its limit on records.
    const fits = this.size + bytes.length <= MAX_MERGED_BYTES;
    const isAlike = head.logId === first.head.logId && head.fenceToken === first.head.fenceToken;
    const endsAlike = Math.abs(deadline - first.deadline) <= MAX_DEADLINE_SPREAD_MS;
    return fits && isAlike && endsAlike && signal === first.signal;
  }
}

export class Queue {
  /** What holds the batches up, for the errors at their deadlines. */
  cause?: FirmlogError;
  size = 0;
  readonly #clientId = randomBytes(16);
  // Both are in number order. A batch that fails in flight stays, to be matched with its answer.
  #inFlight: Batch[] = [];
  #waiting = new Set<Batch>();
  // The batch that later calls can join, for each writer and log.
  readonly #open = new Map<Lane | string | undefined, Batch>();
  readonly #logIds = new Map<string | undefined, bigint>();
  #nextNumber = 1;
  #timer?: NodeJS.Timeout;
  #timerDeadline = Infinity;

  constructor(readonly atMostOnce: boolean) {}

  get pending(): Batch[] {
    return [...this.#inFlight.filter(({ settle }) => settle), ...this.#waiting];
  }

  /** Returns the batch that now ends with the call's records. */
  add(call: Call): Batch {
    const { head, lane, bytes, count, signal } = call;
    const isConditional = head.expectedNextLsn !== undefined || head.expectedKeyLsn !== undefined;
    const [key, merges] = [lane ?? head.log, count > 0 && !isConditional && !lane?.repeats];
    let batch = this.#open.get(key);
    if (!merges || !batch?.admits(call)) {
      const made = new Batch(this.#nextNumber++, call, head.logId || this.#logIds.get(head.log));
      made.stopListening = onAbort([signal], () => this.#abandon(made, cancelled()));
      this.#waiting.add((batch = made));
      if (lane) lane.lastBatch = batch.number;
      if (merges) this.#open.set(key, batch);
      else if (count > 0) this.#open.delete(key);
      else this.#open.clear();
    }
    if (lane?.named) lane.named.sequence += BigInt(count);
    batch.pieces.push(bytes);
    batch.count += count;
    batch.size += bytes.length + CALL_OVERHEAD_BYTES;
    this.size += bytes.length + CALL_OVERHEAD_BYTES;
    this.#wakeBy((batch.deadline = Math.max(batch.deadline, call.deadline)));
    return batch;
  }

  /** Puts the next batches in flight, and returns their AppendSessionRequest. */
  take(): Buffer | undefined {
    const fields: Uint8Array[][] = [];
    let size = 0;
    for (const batch of this.#waiting) {
      const { number: batchNumber, afterBatch, isInDoubt: resent, first } = batch;
      const answeredBelow = (this.#inFlight[0] ?? batch).number;
      const window = first.lane?.repeats ? PRODUCER_WINDOW : CLIENT_WINDOW;
      if (batchNumber - answeredBelow >= window || fields.length === MAX_MESSAGE_BATCHES) break;
      if ((size += batch.size) > MAX_MESSAGE_BYTES && fields.length > 0) break;
      if (!resent && !first.lane?.named) batch.resendUntil = Date.now() + RESEND_LIMIT_MS;
      if (Date.now() > batch.resendUntil) this.#abandon(batch, timedOut(this.cause));
      if (!this.#leaveWaiting(batch)) continue;
      const numbers = { clientId: this.#clientId, batchNumber, answeredBelow, afterBatch, resent };
      fields.push(asField(1, [...batch.pieces, encode("AppendRequest", numbers)]));
      batch.isInFlight = true;
      this.#inFlight.push(batch);
    }
    return fields.length > 0 ? Buffer.concat(([] as Uint8Array[]).concat(...fields)) : undefined;
  }

  /** Takes the final answer to the oldest batch in flight. */
  answer(result: AppendResponse | FirmlogError | null): void {
    const batch = result && this.#inFlight.shift();
    if (!batch) throw new Error("the daemon's answer makes no sense");
    const { log } = batch.first.head;
    if (this.#logIds.size > MAX_KNOWN_LOGS) this.#logIds.clear();
    if ("logId" in result && log) this.#logIds.set(log, result.logId);
    if (has(result, "log_replaced", "log_not_found") && this.#logIds.get(log) === batch.logId) {
      this.#logIds.delete(log);
      this.#open.delete(log);
    }
    this.cause = undefined;
    this.#finish(batch, result);
  }

  /** The session has ended so. Its batches wait for the next. */
  requeue(failure: FirmlogError): void {
    this.#waiting = new Set(this.pending);
    for (const batch of this.#inFlight.splice(0)) {
      batch.isInFlight = false;
      batch.isInDoubt ||= failure.outcome === "unknown";
      if (!batch.settle || !batch.isInDoubt || batch.first.lane?.named) continue;
      batch.deadline = Math.min(batch.deadline, performance.now() + batch.resendUntil - Date.now());
      if (this.atMostOnce) this.#abandon(batch, failure);
      else this.#wakeBy(batch.deadline);
    }
  }

  failAll(failure: FirmlogError): void {
    for (const batch of this.pending) this.#abandon(batch, failure);
  }

  /** Fails the writer's batches after that number, and all its calls to come. */
  stop(lane: Lane, failure: FirmlogError, number = this.#nextNumber): void {
    if (lane.stopped && lane.stopped.number <= number) return;
    lane.stopped = { failure, number };
    for (const batch of this.pending) {
      if (batch.first.lane !== lane || batch.number <= number) continue;
      // After one that is not written, the daemon stores none of them.
      if (failure.outcome === "not_written") this.#finish(batch, aborted(failure));
      else this.#abandon(batch, aborted(failure));
    }
  }

  #leaveWaiting(batch: Batch): boolean {
    const key = batch.first.lane ?? batch.first.head.log;
    if (this.#open.get(key) === batch) this.#open.delete(key);
    return this.#waiting.delete(batch);
  }

  /** Fails a batch that has no answer. */
  #abandon(batch: Batch, failure: FirmlogError): void {
    const outcome = batch.isInFlight || batch.isInDoubt ? "unknown" : "not_written";
    this.#finish(batch, new FirmlogError(failure, outcome));
  }

  #finish(batch: Batch, result: AppendResponse | FirmlogError): void {
    if (!batch.settle) return;
    batch.settle(result);
    batch.settle = undefined;
    batch.stopListening?.();
    this.#leaveWaiting(batch);
    if ((this.size -= batch.size) === 0) this.#timer?.unref();
    const { lane } = batch.first;
    if (lane && result instanceof FirmlogError) this.stop(lane, result, batch.number);
  }

  // One timer serves all deadlines. It keeps the process alive while any batch is unanswered.
  #wakeBy(deadline: number): void {
    this.#timer?.ref();
    if (deadline >= this.#timerDeadline) return;
    clearTimeout(this.#timer);
    this.#timerDeadline = deadline;
    this.#timer = setTimeout(() => this.#expire(), Math.max(1, deadline - performance.now()));
  }

  #expire(): void {
    this.#timerDeadline = Infinity;
    const due = this.pending.filter(({ deadline }) => deadline <= performance.now());
    for (const batch of due) this.#abandon(batch, timedOut(this.cause));
    for (const batch of this.pending) this.#wakeBy(batch.deadline);
  }
}
