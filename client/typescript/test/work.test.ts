// What the conformance suite cannot ask of a handler loop.

import assert from "node:assert/strict";
import { getEventListeners, once } from "node:events";
import { test, type TestContext } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { type ClientOptions, connect, type Job, type JobHandler, NotDone } from "../src/index";
import { Daemon } from "./daemon";

/** The queue "q" has three records. */
async function setUp(context: TestContext, options?: ClientOptions) {
  const daemon = await Daemon.start(context);
  const client = await connect(daemon.address, options);
  const [log, out] = [client.log("a"), client.log("out")];
  await Promise.all([log.create(), out.create()]);
  await log.append(["1", "2", "3"]);
  await log.createQueue("q", { backoffMillis: 1 });
  return { daemon, client, log, out };
}

const timers = () => process.getActiveResourcesInfo().filter((kind) => kind === "Timeout").length;

test("a loop refuses what a type checker would", async (context) => {
  const { log } = await setUp(context);
  const [nothing, refused] = [() => undefined, { reason: "invalid_argument" }];
  const numbers = [0, 1.5, "2", NaN, 1001].map((concurrency) => ({ concurrency }));
  for (const options of [...numbers, { prefetch: -1 }, { name: 7 }, { untilempty: true }]) {
    await assert.rejects(log.work("q", nothing, options as never), refused);
  }
  await assert.rejects(log.work("q", {} as never), refused);
  await assert.rejects(log.createQueue("r", { lease: 5 } as never), refused);
  await assert.rejects(log.updateQueue("q", { maxPending: 2 ** 32 }), refused);
  assert.throws(() => NotDone.retryAfter(NaN), refused);
});

test("whatever a handler does wrong is a retry", async (context) => {
  const { log, out } = await setUp(context);
  const thrown = [undefined, Object.create(null), new Error("x".repeat(5 << 20))];
  const returned = [7, "text", { log: "out", record: "x" }, [{ log: "out", records: "x" }]];
  const handler = ({ attempt }: Job) => {
    if (attempt <= thrown.length) throw thrown[attempt - 1];
    return returned[attempt - thrown.length - 1];
  };
  await log.work("q", handler as JobHandler, { untilEmpty: true });
  assert.equal((await log.describeQueue("q")).retries, 3n * 7n);
  assert.equal((await out.describe()).nextLsn, 1n);
});

test("a handler may stop its own loop, which leaves no timer or listener", async (context) => {
  const { log, out } = await setUp(context);
  const [stop, before] = [new AbortController(), timers()];
  const handler = ({ record }: Job) => {
    stop.abort();
    return [{ log: "out", record }];
  };
  await log.work("q", handler, { prefetch: 2, signal: stop.signal });
  assert.deepEqual([timers(), getEventListeners(stop.signal, "abort")], [before, []]);
  await log.work("q", handler, { signal: stop.signal }); // Which takes nothing.
  const { done, leased, retries } = await log.describeQueue("q");
  assert.deepEqual([done, leased, retries, (await out.describe()).nextLsn], [1n, 0n, 0n, 2n]);
});

test("closing the client cancels the handlers, and the loop waits for them", async (context) => {
  const { client, log } = await setUp(context);
  let [started, ended] = [0, 0];
  const handler = async ({ signal }: Job) => {
    if (++started === 3) void client.close();
    await once(signal, "abort");
    await sleep(20);
    ended++;
  };
  await assert.rejects(log.work("q", handler, { concurrency: 3 }), { reason: "cancelled" });
  assert.equal(ended, 3);
  await assert.rejects(log.work("q", handler), { reason: "cancelled" });
});

test("a stop gives up on a frozen daemon", async (context) => {
  const { daemon, log } = await setUp(context, { timeoutMs: 2000 });
  const stop = new AbortController();
  const handler = () => daemon.pause().then(() => stop.abort());
  const gaveUp = { reason: "deadline_exceeded", outcome: "unknown" };
  await assert.rejects(log.work("q", handler, { signal: stop.signal }), gaveUp);
});

test("large outputs that are ready together take several messages", async (context) => {
  const { log, out } = await setUp(context);
  const outputs = Array.from({ length: 3 }, () => ({ log: "out", record: Buffer.alloc(1 << 20) }));
  await log.work("q", () => outputs, { concurrency: 3, untilEmpty: true });
  assert.equal((await out.describe()).nextLsn, 10n);
});

test("a delay is cut to a day", async (context) => {
  const { log } = await setUp(context);
  const stop = new AbortController();
  const handler = () => {
    stop.abort();
    throw NotDone.retryAfter(Infinity, "much later");
  };
  await log.work("q", handler, { signal: stop.signal });
  const { value: first } = await log.listPending("q").next();
  assert.equal(String(first?.error), "much later");
  assert.equal(Math.round(Number(first?.dueInNanos) / 86_400e9), 1);
});
