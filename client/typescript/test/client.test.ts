// What the conformance suite cannot ask of a driver.

import assert from "node:assert/strict";
import { test, type TestContext } from "node:test";
import { setImmediate as nextTurn, setTimeout as sleep } from "node:timers/promises";
import { type ClientOptions, connect, type Log } from "../src/index";
import { Daemon } from "./daemon";

const INVALID = { name: "FirmlogError", reason: "invalid_argument", outcome: "not_written" };

/** The log has one record, so the session is open. */
async function setUp(context: TestContext, options?: ClientOptions) {
  const daemon = await Daemon.start(context);
  const client = await connect(daemon.address, options);
  const log = client.log("a");
  await log.create();
  await log.append("first");
  return { daemon, client, log };
}

async function bodies(log: Log): Promise<string[]> {
  const all = [];
  for await (const { body } of log.read({ fromLsn: 2 })) all.push(body.toString());
  return all;
}

test("what a type checker would refuse is refused", async (context) => {
  const { daemon, client, log } = await setUp(context);
  const records = [
    { item: 7 },
    7,
    null,
    undefined,
    new Date(),
    new ArrayBuffer(1),
    [["x"]],
    Array(1),
    Object.create({ body: "inherited" }) as unknown,
  ];
  for (const record of [...records, { body: 7 }, { headers: { name: 7 } }]) {
    await assert.rejects(log.append(record as never), INVALID);
  }
  const conditions = [-1, 1.5, NaN, "2", null, 2n ** 64n].map((lsn) => ({ expectedNextLsn: lsn }));
  for (const options of [...conditions, { expectedNextLSN: 9n }, { timeoutMs: 0 }, 7n, new Map()]) {
    await assert.rejects(log.append("x", options as never), INVALID);
  }
  await assert.rejects(client.commit({ appends: [{ log: "a", record: "x" } as never] }), INVALID);
  await assert.rejects(log.delete({ logId: 1n } as never), INVALID);
  await assert.rejects(log.fence(5n as never), INVALID);
  await assert.rejects(log.setCursor("c", undefined as never), INVALID);
  const keyed = () => [{ log: "a", record: "x", key: "k" }];
  await assert.rejects(log.consume("c", keyed), INVALID);
  // The daemon quotes this name, which must not be taken for its own words.
  const echo = client.log("the batch has field 10, which this daemon does not know");
  await assert.rejects(echo.append("x"), { ...INVALID, message: /name/ });
  await assert.rejects(log.update({ whenFull: "drop" as never }), INVALID);
  await assert.rejects(log.read({ fromLsn: 1n, last: 1n }).next(), INVALID);
  await assert.rejects(log.read({ from: 1n } as never).next(), INVALID);
  await assert.rejects(log.writer({ sequence: 1n }), INVALID);
  await assert.rejects(log.writer({ producer: "p", sequence: 1.5 }), INVALID);
  const files = [{ caFile: `${daemon.directory}/none` }, { caFile: __filename }, { keyFile: "k" }];
  const settings = [{ timeout: 1 }, { maxBufferedBytes: -1 }, { timeoutMs: 0 }, { token: "a b" }];
  for (const options of [...settings, ...files.map((tls) => ({ tls }))]) {
    await assert.rejects(connect(daemon.address, options), INVALID);
  }
  assert.deepEqual(await bodies(log), []);
});

test("integers keep all 64 bits", async (context) => {
  const { log } = await setUp(context);
  const maxBytes = 2n ** 64n - 3n;
  assert.equal((await log.update({ maxBytes })).settings.maxBytes, maxBytes);
  assert.equal((await log.read({ sinceUnixNanos: -(2n ** 62n) }).next()).value?.lsn, 1n);
});

test("a buffer may be reused at once", async (context) => {
  const { log } = await setUp(context);
  const buffer = Buffer.alloc(1);
  await Promise.all(["1", "2"].map((text) => log.append(buffer.fill(text))));
  assert.deepEqual(await bodies(log), ["1", "2"]);
});

test("a signal withdraws what was not sent, and spares its neighbours", async (context) => {
  const { daemon, log } = await setUp(context);
  const early = new AbortController();
  const neighbour = log.append("1");
  const withdrawn = log.append("no", { signal: early.signal });
  early.abort();
  await assert.rejects(withdrawn, { reason: "cancelled", outcome: "not_written" });
  await assert.rejects(log.append("no", { signal: early.signal }), { outcome: "not_written" });
  await neighbour;

  const writer = await log.writer();
  await daemon.pause();
  const signal = AbortSignal.timeout(50);
  await Promise.all([
    assert.rejects(writer.append("2", { signal }), { reason: "cancelled", outcome: "unknown" }),
    assert.rejects(writer.append("3"), { reason: "aborted", outcome: "unknown" }),
    assert.rejects(log.describe({ signal }), { reason: "cancelled", outcome: "not_written" }),
    assert.rejects(connect(daemon.address, { signal }), { reason: "cancelled" }),
  ]);
  daemon.resume();
  await log.append("4");
  assert.deepEqual(await bodies(log), ["1", "2", "3", "4"]);
});

test("a flush or close reports a failed submit once", async (context) => {
  const { client, log } = await setUp(context);
  const writer = await log.writer();
  await writer.submit("no", { expectedNextLsn: 9n });
  await client.log("none").submit("no");
  await assert.rejects(writer.flush(), { reason: "conflict", actual: 2n });
  await assert.rejects(writer.submit("no"), { reason: "aborted" });
  await assert.rejects(client.flush(), { reason: "log_not_found" });
  await client.flush();
  await log.submit("no", { fenceToken: 9n });
  await assert.rejects(client.close(), { reason: "fenced" });
});

test("submit waits for room, and append is refused far past it", async (context) => {
  const { daemon, log } = await setUp(context, { maxBufferedBytes: 1000 });
  await daemon.pause();
  const [stop, body] = [new AbortController(), Buffer.alloc(1 << 20)];
  const submitted = log.submit(body).then(() => "accepted");
  assert.equal(await Promise.race([submitted, sleep(50, "waiting")]), "waiting");
  const flood = Array.from({ length: 255 }, () => log.append(body, { signal: stop.signal }));
  const refused = log.append(body);
  stop.abort();
  await Promise.all([
    assert.rejects(refused, { reason: "limit_reached" }),
    Promise.allSettled(flood),
  ]);
  daemon.resume();
  assert.equal(await submitted, "accepted");
});

test("atMostOnce resends only a named writer's batches", async (context) => {
  const { daemon, log } = await setUp(context, { atMostOnce: true });
  const writer = await log.writer({ producer: "p" });
  await daemon.pause();
  const named = writer.append("1");
  const lost = assert.rejects(log.append("no"), { reason: "unavailable", outcome: "unknown" });
  await sleep(50);
  await daemon.kill();
  await Promise.all([lost, daemon.launch(), named]);
  assert.deepEqual(await bodies(log), ["1"]);
});

test("a batch in doubt is not resent after 4 minutes", async (context) => {
  const { daemon, log } = await setUp(context);
  const writer = await log.writer({ producer: "p" });
  await daemon.pause();
  const named = writer.append("1");
  const late = assert.rejects(log.append("no"), {
    reason: "deadline_exceeded",
    outcome: "unknown",
  });
  await sleep(50);
  const now = Date.now;
  context.mock.method(Date, "now", () => now() + 241_000);
  await daemon.kill();
  await Promise.all([late, daemon.launch(), named]);
  assert.deepEqual(await bodies(log), ["1"]);
});

test("connect can wait for a daemon", async (context) => {
  const daemon = await Daemon.start(context);
  await daemon.kill();
  await assert.rejects(connect(daemon.address), { reason: "unavailable" });
  const connecting = connect(daemon.address, { connectWaitMs: 60_000 });
  await nextTurn();
  await daemon.launch();
  assert.equal((await (await connecting).getInfo()).logCount, 0n);
});

test("a consumer splits its outputs at 255 logs, and commits when cancelled", async (context) => {
  const { client, log } = await setUp(context);
  await log.append(Array<string>(299).fill("x"));
  await Promise.all(Array.from({ length: 300 }, (_, n) => client.log(`out${n + 1}`).create()));
  const stop = new AbortController();
  const consumed = log.consume(
    "c",
    ({ lsn }) => {
      if (lsn === 290n) stop.abort();
      return [{ log: `out${lsn}`, record: "y" }];
    },
    { signal: stop.signal },
  );
  await assert.rejects(consumed, { reason: "cancelled" });
  assert.equal((await log.getCursor("c")).nextLsn, 291n);
  let outputs = 0n;
  for await (const { nextLsn } of client.listLogs("out")) outputs += nextLsn - 1n;
  assert.equal(outputs, 290n);
});

test("a filter needs exactly one test, of the right type", async (context) => {
  const { client, log } = await setUp(context);
  const bad = [
    { negate: true },
    { regex: "a", key: "k" },
    { regex: /a/ },
    { grep: "a" },
    "a",
    null,
  ];
  for (const filter of bad) {
    await assert.rejects(log.read({ filters: [filter as never] }).next(), INVALID);
  }
  await client.close();
});
