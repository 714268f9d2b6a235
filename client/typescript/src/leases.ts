// What a worker holds, from delivery until it is settled or lost, and the handlers that it runs.

import { asField, encode, lengthOf, MAX_BATCH_RECORDS, MAX_COMMIT_BYTES, pack } from "./codec";
import { checkLimit, checkOptions, FirmlogError, has, invalid } from "./errors";
import type { Delivery, Lease, LeaseRefusal, Settlement, WorkResponse } from "./messages";
import type { JobHandler, Output } from "./types";

const [OUTPUT, DAY_MS, MAX_ENTRIES] = [["log", "record"], 86_400_000, 2000];
const [SETTLEMENTS_FIELD, COMMIT_FIELD] = [4, 6];

/** What a handler throws to choose the fate of a record that it has not finished. */
export class NotDone extends Error {
  override readonly name = "NotDone";

  private constructor(
    reason: string,
    /** @internal */ readonly choice: Settlement,
  ) {
    super(reason);
  }

  /** A failed attempt, with a delay in place of the queue's back-off. It is cut to a day. */
  static retryAfter(delayMs: number, reason = ""): NotDone {
    if (typeof delayMs !== "number" || isNaN(delayMs)) throw invalid("delayMs must be a number");
    const delayMillis = Math.ceil(Math.min(Math.max(delayMs, 0), DAY_MS));
    return new NotDone(reason, { verdict: "retry", delayMillis });
  }

  /** The record was not tried. It comes again at once, and no attempt is used. */
  static release(): NotDone {
    return new NotDone("", { verdict: "release" });
  }

  /** The record can never succeed. It goes to the dead-letter log or, without one, is kept. */
  static reject(reason: string): NotDone {
    return new NotDone(reason, { verdict: "reject" });
  }
}

function commitOf(outputs: readonly Output[]): Uint8Array[] {
  const appends = new Map<string, Uint8Array[]>();
  checkLimit("one record's outputs", outputs.length, MAX_BATCH_RECORDS);
  for (const output of outputs) {
    const { log, record } = checkOptions(output, OUTPUT);
    if (!appends.has(log)) appends.set(log, [encode("AppendRequest", { log })]);
    appends.get(log)?.push(pack([record]).bytes);
  }
  const pieces = [...appends.values()].flatMap((append) => asField(1, append));
  checkLimit("the encoded bytes of one record's outputs", lengthOf(pieces), MAX_COMMIT_BYTES);
  return pieces;
}

/** Anything can be thrown, even what cannot be made a string. */
function failed(error: unknown): Settlement {
  try {
    if (error instanceof NotDone) return { ...error.choice, error: error.message.slice(0, 256) };
    return { verdict: "retry", error: String(error).slice(0, 256) };
  } catch {
    return { verdict: "retry", error: "the handler failed" };
  }
}

interface Held {
  readonly delivery: Delivery;
  readonly lease: Lease;
  readonly lost: AbortController;
  settlement?: { bytes: Uint8Array; hasCommit: boolean; isRelease: boolean };
}

export class Leases {
  readonly held = new Map<bigint, Held>();
  // What is held is in one of these four. What is lost may still be running.
  readonly #waiting = new Set<Held>();
  readonly running = new Map<Held, Promise<void>>();
  readonly unsent = new Set<Held>();
  readonly sent = new Set<Held>();
  isStopping = false;
  /** The refusal that has stopped the worker. */
  refusal?: FirmlogError;

  constructor(
    readonly handler: JobHandler,
    readonly concurrency: number,
    readonly onChange: () => void,
  ) {}

  /** It stops, or every handler has outlived its lease and a record would wait in vain. */
  get takesNone(): boolean {
    if (this.isStopping || this.running.size < this.concurrency) return this.isStopping;
    for (const { lost } of this.running.keys()) if (!lost.signal.aborted) return false;
    return true;
  }

  /** Releases what has not started, and what arrives from now on. */
  stop(): void {
    this.isStopping = true;
    this.#advance();
  }

  accept({ settled, refused, deliveries }: WorkResponse): void {
    for (const token of settled) this.forget(token);
    for (const refusal of refused) this.#refuse(refusal);
    for (const delivery of deliveries) {
      const lease = { lsn: delivery.record.lsn, token: delivery.token };
      const held = { delivery, lease, lost: new AbortController() };
      this.held.set(lease.token, held);
      this.#waiting.add(held);
    }
    this.#advance();
  }

  /** Cancels its handler, if that still runs. */
  forget(token: bigint): void {
    const held = this.held.get(token);
    if (!held) return;
    this.held.delete(token);
    for (const state of [this.#waiting, this.unsent, this.sent]) state.delete(held);
    if (this.running.has(held)) held.lost.abort();
  }

  /** The pieces of a request: the settlements that fit, and the leases to extend. */
  take(isExtending: boolean): Uint8Array[] {
    const pieces = [];
    let size = 0;
    for (const held of this.unsent) {
      const bytes = held.settlement?.bytes ?? Buffer.alloc(0);
      size += bytes.length;
      if (pieces.length === MAX_ENTRIES || (pieces.length > 0 && size > MAX_COMMIT_BYTES)) break;
      pieces.push(bytes);
      this.unsent.delete(held);
      this.sent.add(held);
    }
    const others = isExtending ? [...this.held.values()].filter((h) => !this.sent.has(h)) : [];
    const held = others.slice(0, MAX_ENTRIES).map(({ lease }) => lease);
    return [...pieces, encode("WorkRequest", { held })];
  }

  /** Their call has ended, so that what it did not answer is to be sent again. */
  resend(): void {
    for (const held of this.sent) this.unsent.add(held);
    this.sent.clear();
  }

  #advance(): void {
    const { takesNone } = this;
    for (const held of this.#waiting) {
      if (!takesNone && this.running.size >= this.concurrency) break;
      this.#waiting.delete(held);
      if (takesNone) this.#settle(held, { verdict: "release" });
      else this.running.set(held, this.#run(held));
    }
    this.onChange();
  }

  async #run(held: Held): Promise<void> {
    const [{ record, attempt }, { signal }] = [held.delivery, held.lost];
    await Promise.resolve(); // It must count as running before the handler can stop the loop.
    try {
      signal.throwIfAborted();
      if (this.isStopping) throw NotDone.release();
      const outputs = (await this.handler({ record, attempt, signal })) ?? [];
      this.#settle(held, { verdict: "done" }, commitOf(outputs));
    } catch (error) {
      this.#settle(held, failed(error));
    }
    this.running.delete(held);
    this.#advance();
  }

  #settle(held: Held, choice: Settlement, commit: Uint8Array[] = []): void {
    if (held.lost.signal.aborted) return;
    const [hasCommit, isRelease] = [commit.length > 0, choice.verdict === "release"];
    const head = encode("Settlement", { ...held.lease, ...choice });
    const pieces = hasCommit ? [head, ...asField(COMMIT_FIELD, commit)] : [head];
    const bytes = Buffer.concat(asField(SETTLEMENTS_FIELD, pieces));
    held.settlement = { bytes, hasCommit, isRelease };
    this.sent.delete(held);
    this.unsent.add(held);
  }

  #refuse({ token, error }: LeaseRefusal): void {
    const [held, failure] = [this.held.get(token), new FirmlogError(error ?? {})];
    if (!held || has(failure, "lease_lost")) return this.forget(token);
    if (held.settlement?.hasCommit && has(failure, "too_large", "invalid_argument", "conflict")) {
      return this.#settle(held, failed(failure));
    }
    [this.refusal, this.isStopping] = [this.refusal ?? failure, true];
    // What cannot be released is left to the call's end, or else runs out.
    if (!held.settlement || held.settlement.isRelease) this.forget(token);
    else this.#settle(held, { verdict: "release" });
  }
}
