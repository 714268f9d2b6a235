// The conformance driver's handler for queues, which does what each record's body says.

import { onAbort } from "../src/connector";
import { type Job, NotDone, type Output } from "../src/index";

const FAILURES = new Map([
  ["fail", () => new Error("boom")],
  ["delay", () => NotDone.retryAfter(60_000, "later")],
  ["soon", () => NotDone.retryAfter(0, "again")],
  ["release", () => NotDone.release()],
  ["reject", () => NotDone.reject("bad")],
]);

export class Script {
  readonly seen = { calls: [] as { lsn: bigint; attempt: number }[], running: 0, lost: 0 };
  /** It is open once it has aborted. */
  readonly gate = new AbortController();
  readonly #callsByLsn = new Map<bigint, number>();

  constructor(readonly outputs: string[]) {}

  readonly handle = async ({ record, attempt, signal }: Job): Promise<Output[]> => {
    const earlier = this.#callsByLsn.get(record.lsn) ?? 0;
    this.#callsByLsn.set(record.lsn, earlier + 1);
    this.seen.calls.push({ lsn: record.lsn, attempt });
    const word = record.body.toString().split(" ")[earlier] ?? "";
    const failure = FAILURES.get(word);
    if (failure) throw failure();
    if (word === "hang" && !this.gate.signal.aborted)
      await new Promise<void>((resolve) => onAbort([this.gate.signal], resolve));
    if (word === "wait" && !this.gate.signal.aborted) {
      this.seen.running++;
      await new Promise<void>((resolve) => onAbort([signal, this.gate.signal], resolve));
      this.seen.running--;
      if (signal.aborted) this.seen.lost++;
    }
    const output = word === "huge" ? Buffer.alloc(5 << 20) : record;
    return this.outputs.map((log) => ({ log, record: output }));
  };
}
