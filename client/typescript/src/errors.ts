import type { Reason, Refusal } from "./messages";

/** Why a call failed, and whether it may have taken effect. */
export class FirmlogError extends Error {
  override readonly name = "FirmlogError";
  readonly reason: Reason;
  readonly outcome: "not_written" | "unknown";
  /** firmlog.proto says what these two hold for each reason. */
  readonly actual: bigint;
  readonly actualEnd: bigint;
  /** With `not_leader`, the leader's address if that is known. */
  readonly leader: string;

  constructor(from: Partial<Refusal>, outcome = from.outcome ?? "not_written") {
    super(from.message);
    // A newer daemon's reason is decoded as a number.
    this.reason = typeof from.reason === "string" ? from.reason : "unspecified";
    this.outcome = outcome === "not_written" ? outcome : "unknown";
    [this.actual, this.actualEnd] = [from.actual ?? 0n, from.actualEnd ?? 0n];
    this.leader = from.leader ?? "";
  }
}

export const refusal = (reason: Reason, message: string) => new FirmlogError({ reason, message });
export const invalid = (message: string) => refusal("invalid_argument", message);
export const closed = () => refusal("cancelled", "the client was closed");
export const cancelled = () => refusal("cancelled", "the call was cancelled");

export const has = (error: unknown, ...reasons: Reason[]) =>
  error instanceof FirmlogError && reasons.includes(error.reason);
export const isGroupRefusal = (error: unknown) => has(error, "not_leader", "too_few_replicas");
/** Whether a later attempt, or another member, may fare better. */
export const isTransient = (error: unknown) => has(error, "unavailable") || isGroupRefusal(error);

/** Takes what has held the call up, if anything has. */
export function timedOut(cause?: FirmlogError): FirmlogError {
  if (isGroupRefusal(cause)) return new FirmlogError(cause ?? {}, "not_written");
  return refusal("deadline_exceeded", `no answer in time${cause ? `: ${cause.message}` : ""}`);
}

export function checkLimit(what: string, size: number, limit: number): number {
  if (size <= limit) return size;
  throw refusal("too_large", `${what}: ${size} is over the limit of ${limit}`);
}

/** A Date, a Map or an object with getters would pass for an empty one. */
export function plain<Given>(given: Given): Given {
  const parent: unknown = Object.getPrototypeOf(given ?? 0);
  if (parent === null || Object.getPrototypeOf(parent) === null) return given;
  throw invalid(`${Object.prototype.toString.call(given)} is neither bytes nor a plain object`);
}

/** A misspelt condition must not be skipped. */
export function checkOptions<Options extends object>(options: Options, known: string[]): Options {
  const name = Object.keys(plain(options)).find((name) => !known.includes(name));
  if (name === undefined) return options;
  throw invalid(`there is no option ${name}`);
}

export function checkPositive(name: string, value: unknown): number {
  if (typeof value === "number" && value > 0) return value;
  throw invalid(`${name} must be a positive number`);
}
