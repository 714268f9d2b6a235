// "Working a queue" in docs/writing-a-client.md.

import { randomBytes } from "node:crypto";
import { hostname } from "node:os";
import { encode, lengthOf } from "./codec";
import { Attempts, type Connector, onAbort } from "./connector";
import { checkOptions, closed, FirmlogError, invalid, isTransient, timedOut } from "./errors";
import { Leases } from "./leases";
import type { Link, Stream } from "./link";
import type { Worker, WorkResponse } from "./messages";
import type { JobHandler, WorkOptions } from "./types";

/** One Work call. Its `capacity` is the one last sent. */
type Call = { stream: Stream; capacity?: number; isAnswered?: boolean; isWriting?: boolean };

export class Loop {
  readonly #leases: Leases;
  readonly #capacity: number;
  readonly #worker: Worker;
  readonly #signal?: AbortSignal;
  /** Aborts to leave the daemon without a word: with nothing to say, or in despair. */
  readonly #leave = new AbortController();
  #hasGivenUp = false;
  #call?: Call;
  #isExtensionDue = false;
  // One of these two always keeps the process alive, as the socket does not.
  #extender?: NodeJS.Timeout;
  #patience?: NodeJS.Timeout;

  constructor(
    readonly connector: Connector,
    queue: Worker,
    handler: JobHandler,
    options: WorkOptions,
  ) {
    checkOptions(options, ["concurrency", "prefetch", "untilEmpty", "name", "signal"]);
    const { concurrency = 1, prefetch = 0, untilEmpty, name, signal } = options;
    const areWhole = Number.isInteger(concurrency) && Number.isInteger(prefetch);
    if (!areWhole || concurrency < 1 || prefetch < 0 || concurrency + prefetch > 1000) {
      throw invalid("concurrency must be at least 1, prefetch 0, and their sum at most 1000");
    }
    if (typeof handler !== "function") throw invalid("the handler must be a function");
    const id = randomBytes(16);
    this.#worker = { ...queue, id, untilEmpty, name: name || `${hostname()}:${process.pid}` };
    encode("Worker", this.#worker); // Which checks it.
    [this.#capacity, this.#signal] = [concurrency + prefetch, signal];
    this.#leases = new Leases(handler, concurrency, () => setImmediate(() => this.#send()));
  }

  /** No handler is running once it has ended. */
  async run(): Promise<void> {
    const leases = this.#leases;
    const stopListening = onAbort([this.#signal], () => leases.stop());
    try {
      if (!this.#signal?.aborted) await this.#callUntilOver();
    } catch (error) {
      throw leases.refusal ?? error;
    } finally {
      stopListening();
      this.#leave.abort();
      clearInterval(this.#extender);
      clearTimeout(this.#patience);
      for (const token of leases.held.keys()) leases.forget(token);
      await Promise.all(leases.running.values());
    }
    if (leases.refusal) throw leases.refusal;
  }

  async #callUntilOver(): Promise<void> {
    const renew = () => new Attempts(this.connector, Infinity, this.#leave.signal);
    for (let attempts = renew(); ; await attempts.pause()) {
      let link;
      try {
        this.#send();
        link = await attempts.link();
        await this.#carry(link, attempts.signals, () => (attempts = renew()));
        return;
      } catch (error) {
        if (this.connector.lifetime.signal.aborted) throw closed();
        const outcome = this.#leases.unsent.size > 0 ? "unknown" : "not_written";
        if (this.#hasGivenUp) throw new FirmlogError(timedOut(attempts.cause), outcome);
        if (attempts.isCancelled) return;
        if (!link) throw error;
        if (!attempts.reroute(link, link.explain(error))) throw link.explain(error);
      }
    }
  }

  /** Makes one call, and returns if the loop is over. */
  async #carry(link: Link, signals: Attempts["signals"], onOpen: () => void): Promise<void> {
    const stream = link.open("Work");
    const call: Call = (this.#call = { stream });
    const stopListening = onAbort(signals, () => stream.cancel());
    try {
      this.#send();
      for await (const response of stream as AsyncIterable<WorkResponse>) {
        const errors = response.refused.map(({ error }) => new FirmlogError(error ?? {}));
        const outage = errors.find(isTransient);
        if (outage) throw outage; // The next call settles all of this, or has it delivered again.
        if (!call.isAnswered) {
          [this.#worker.logId, this.#worker.queueId] = [response.logId, response.queueId];
          onOpen();
        }
        call.isAnswered = true;
        this.#accept(response);
      }
      if (!stream.writableEnded && !this.#worker.untilEmpty) throw new Error("the call was ended");
    } finally {
      stopListening();
      stream.cancel();
      this.#call = undefined;
      this.#leases.resend();
    }
  }

  #accept(response: WorkResponse): void {
    clearTimeout(this.#patience);
    this.#patience = undefined;
    if (response.leaseMillis) {
      const extend = () => {
        this.#isExtensionDue = true;
        this.#send();
      };
      clearInterval(this.#extender);
      this.#extender = setInterval(extend, Number(response.leaseMillis) / 3);
      this.#isExtensionDue = true; // The leases so far may be shorter than that.
    }
    this.#leases.accept(response);
  }

  /** Says what there is to say, one message at a time, so that settlements gather meanwhile. */
  #send(): void {
    const [call, leases] = [this.#call, this.#leases];
    const isDrained = leases.isStopping && leases.held.size === 0;
    if (isDrained && !call) this.#leave.abort();
    if (this.#leave.signal.aborted) return;
    const isOwed = !call?.isAnswered || isDrained || leases.unsent.size + leases.sent.size > 0;
    if (!this.#extender || (leases.isStopping && isOwed)) {
      this.#patience ??= setTimeout(() => this.#giveUp(), this.connector.timeoutMs);
    }
    if (!call || call.isWriting || call.stream.writableEnded) return;
    const [isFirst, capacity] = [
      call.capacity === undefined,
      leases.takesNone ? 0 : this.#capacity,
    ];
    const pieces = leases.take(isFirst || this.#isExtensionDue);
    if (isFirst) pieces.push(encode("WorkRequest", { worker: this.#worker }));
    if (capacity !== call.capacity) pieces.push(encode("WorkRequest", { capacity }));
    [call.capacity, call.isWriting, this.#isExtensionDue] = [capacity, lengthOf(pieces) > 0, false];
    if (call.isWriting) {
      call.stream.write(Buffer.concat(pieces), () => {
        call.isWriting = false;
        this.#send();
      });
    } else if (isDrained) call.stream.end();
  }

  #giveUp(): void {
    this.#hasGivenUp = true;
    this.#leave.abort();
  }
}
