// Finds the daemon, and makes unary calls.

import { setMaxListeners } from "node:events";
import { encode } from "./codec";
import { cancelled, checkPositive, closed, FirmlogError, isGroupRefusal, timedOut } from "./errors";
import { Link, type Method, type Response } from "./link";
import { Route } from "./route";
import { Security, unreachable } from "./security";
import type { CallOptions, ClientOptions } from "./types";

// A call that cannot be retried first checks a link that has been quiet for longer. Otherwise
// every restart of the daemon would cost one unknown outcome.
const FRESH_MS = 5;

/** Returns what stops the listening. */
export function onAbort(signals: (AbortSignal | undefined)[], listener: () => void): () => void {
  for (const signal of signals) if (signal) setMaxListeners(0, signal); // Many calls may share one.
  for (const signal of signals) signal?.addEventListener("abort", listener);
  return () => signals.forEach((signal) => signal?.removeEventListener("abort", listener));
}

export class Connector {
  readonly lifetime = new AbortController();
  readonly route: Route;
  readonly security: Security;
  readonly timeoutMs: number;
  // A link outlasts an attempt, so that a slow name server still gets its time.
  #links: Link[] = [];

  constructor(address: string, options: ClientOptions) {
    this.route = new Route(address);
    this.security = new Security(options);
    this.timeoutMs = this.limit(options.timeoutMs ?? 30_000);
  }

  limit(timeoutMs = this.timeoutMs): number {
    return Math.min(checkPositive("timeoutMs", timeoutMs), 2e9); // Node's timers take no more.
  }

  get current(): Link {
    const [endpoint = ""] = this.route.endpoints;
    this.#links = this.#links.filter((link) => link.isAlive);
    let link = this.#links.find((each) => each.endpoint === endpoint);
    if (!link) this.#links.push((link = new Link(endpoint, this)));
    return link;
  }

  /** Tries each endpoint once, and gives one that is silent until the timeout. */
  async reach({ connectWaitMs = 0, signal }: ClientOptions): Promise<void> {
    const attempts = new Attempts(this, Math.max(this.timeoutMs, connectWaitMs), signal);
    for (const giveUpAt = performance.now() + connectWaitMs; ; await attempts.pause()) {
      const found = await attempts.round();
      if (found instanceof Link) return;
      const mayCome = performance.now() < giveUpAt || this.#links.some((link) => link.isAlive);
      if (mayCome && attempts.leftMs > 0 && !this.route.isFinal(found)) continue;
      this.close();
      throw signal?.aborted ? cancelled() : (attempts.cause ?? found);
    }
  }

  close(): void {
    this.lifetime.abort();
    for (const link of this.#links) link.close("the client was closed");
  }

  async call<Name extends Method>(method: Name, given: object): Promise<Response<Name>> {
    const { timeoutMs, signal, ...fields } = given as CallOptions;
    const request = encode(`${method}Request`, fields as never);
    const onlyReads = /^(Get|List|Describe)/.test(method);
    for (const attempts = new Attempts(this, this.limit(timeoutMs), signal); ;) {
      const link = await attempts.link(onlyReads ? Infinity : FRESH_MS);
      try {
        const stream = link.open(method, attempts.leftMs).end(request);
        const stopListening = onAbort(attempts.signals, () => stream.cancel());
        return (await stream.toArray().finally(stopListening))[0] as Response<Name>;
      } catch (error) {
        const failure = link.explain(error);
        const outcome = onlyReads ? "not_written" : failure.outcome;
        const isOver = attempts.isCancelled || failure.reason === "deadline_exceeded";
        if (isOver) throw new FirmlogError(attempts.end(), outcome);
        const isWorthRetrying = attempts.reroute(link, failure) && outcome === "not_written";
        if (!isWorthRetrying) throw new FirmlogError(failure, outcome);
      }
      await attempts.pause();
    }
  }
}

/** The attempts of one call, until its deadline, its signal or the client's close. */
export class Attempts {
  /** What has held it up. */
  cause?: FirmlogError;
  readonly signals: [AbortSignal, AbortSignal | undefined];
  readonly #deadline: number;
  #pauseMs = 5;

  constructor(
    readonly connector: Connector,
    timeoutMs: number,
    signal?: AbortSignal,
  ) {
    this.signals = [connector.lifetime.signal, signal];
    this.#deadline = performance.now() + timeoutMs;
  }

  get isCancelled(): boolean {
    return this.signals.some((signal) => signal?.aborted);
  }

  get leftMs(): number {
    return this.isCancelled ? 0 : Math.max(0, this.#deadline - performance.now());
  }

  /** The error for a call that has no time left. */
  end(): FirmlogError {
    if (this.signals[0].aborted) return closed();
    return this.isCancelled ? cancelled() : timedOut(this.cause);
  }

  async pause(): Promise<void> {
    this.#pauseMs = Math.min(2 * this.#pauseMs, this.connector.route.maxPauseMs);
    await this.#wait(this.#pauseMs);
  }

  /** Tries each endpoint once, for a link that has answered within `maxQuietMs`. */
  async round(maxQuietMs = Infinity): Promise<Link | FirmlogError> {
    const { route } = this.connector;
    let failure: FirmlogError | undefined;
    for (let left = route.endpoints.length; left > 0 && this.leftMs > 0; left--) {
      const link = this.connector.current;
      if (link.heardAt && performance.now() - link.heardAt <= maxQuietMs) return link;
      // The endpoints share a short timeout.
      const shareMs = Math.max(250, Math.min(this.leftMs / left, route.hasChoice ? 2000 : 5000));
      const found = await this.#wait(shareMs, link.probe());
      if (this.isCancelled) break;
      if (found instanceof Link) return found;
      const error = found ?? unreachable(link.endpoint, "it does not answer");
      route.leave(link.endpoint, error);
      // The round is worth repeating if any one endpoint is.
      if (!failure || route.isFinal(failure)) failure = error;
    }
    if (failure) this.#blame(failure);
    return failure ?? this.end();
  }

  async link(maxQuietMs = Infinity): Promise<Link> {
    for (; ; await this.pause()) {
      const found = await this.round(maxQuietMs);
      if (this.leftMs === 0) throw this.end();
      if (found instanceof Link) return found;
      if (this.connector.route.isFinal(found)) throw found;
    }
  }

  /** Whether a call that failed so is worth making again. If so, it turns to the next endpoint. */
  reroute(link: Link, failure: FirmlogError): boolean {
    if (this.connector.route.isFinal(failure)) return false;
    this.connector.route.leave(link.endpoint, failure);
    this.#blame(failure);
    return true;
  }

  #blame(later: FirmlogError): void {
    // An attempt that the deadline cut short says little. A refusal says more than a member that
    // cannot be reached, and a redirect only leads back to the leader that lacks replicas.
    if (this.cause && this.leftMs === 0) return;
    if (isGroupRefusal(this.cause) && !isGroupRefusal(later)) return;
    if (this.cause?.reason !== "too_few_replicas" || !later.leader) this.cause = later;
  }

  /** Gives undefined if the limit passes or the call ends first. */
  #wait<T>(limitMs: number, promise?: Promise<T>): Promise<T | undefined> {
    return new Promise((resolve) => {
      const finish = (value?: T) => {
        clearTimeout(timer);
        stopListening();
        resolve(value);
      };
      const timer = setTimeout(finish, Math.ceil(Math.min(limitMs, this.leftMs)));
      const stopListening = onAbort(this.signals, () => finish());
      void promise?.then(finish);
    });
  }
}
