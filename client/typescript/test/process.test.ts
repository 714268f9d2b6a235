// How a program that uses the client starts and ends.

import assert from "node:assert/strict";
import { join } from "node:path";
import { test } from "node:test";
import { connect } from "../src/index";
import { Daemon, PACKAGE } from "./daemon";

function runProgram(daemon: Daemon, code: string, variables?: Record<string, string>) {
  const module = JSON.stringify(join(PACKAGE, "dist/src"));
  const program = `require(${module}).connect().then(async (client) => { ${code} })`;
  return daemon.run(process.execPath, ["-e", program], variables);
}

test("a program ends once its appends are answered, with no close", async (context) => {
  const daemon = await Daemon.start(context);
  const code = `
    const log = client.log("a");
    await log.create();
    await log.readBatches({ follow: true }).next();
    log.append("1");
    log.submit("2");`;
  // Its own daemon's address would not do as a proxy.
  const proxy = `http://${daemon.tcp}`;
  const variables = {
    FIRMLOG_SERVER: daemon.tcp,
    grpc_proxy: proxy,
    no_proxy: "",
    no_grpc_proxy: "",
  };
  const { status, stderr } = runProgram(daemon, code, variables);
  assert.deepEqual([status, stderr], [0, ""]);
  const client = await connect(daemon.address);
  assert.equal((await client.log("a").describe()).nextLsn, 3n);
});

test("no append is lost in silence", async (context) => {
  const daemon = await Daemon.start(context);
  const complaints: [string, RegExp][] = [
    ['client.log("none").append("x")', /log_not_found/],
    ['await client.log("none").submit("x")', /an append may be lost: .*none/],
    ['client.log("none").append("x"); process.exit(0)', /an append may be lost: it had no answer/],
    ['await client.close(); client.log("none").submit("x")', /the client was closed/],
  ];
  for (const [code, complaint] of complaints) {
    const { status, stderr } = runProgram(daemon, code);
    assert.equal(status, 1, code);
    assert.match(stderr, complaint);
  }
  const handled = 'await client.log("none").submit("x"); await client.flush().catch(() => {})';
  assert.equal(runProgram(daemon, handled).status, 0);
});

test("a bad $FIRMLOG_SERVER is named", async (context) => {
  const daemon = await Daemon.start(context);
  const { stderr } = runProgram(daemon, "", { FIRMLOG_SERVER: "localhost" });
  assert.match(stderr, /bad address "localhost" in \$FIRMLOG_SERVER: it has no port/);
});

test("a handler loop keeps a program alive, and only until it has ended", async (context) => {
  const endings = {
    "1 ended": "log.work('q', show, { untilEmpty: true })",
    "1 ended, once stopped":
      "log.work('q', (job) => (stop.abort(), show(job)), { signal: stop.signal })",
    "1 cancelled": "log.work('q', (job) => (show(job), client.close()))",
    "1 queue_not_found": "log.work('q', (job) => (show(job), log.deleteQueue('q')))",
  };
  for (const [expected, loop] of Object.entries(endings)) {
    const daemon = await Daemon.start(context);
    const code = `
      const [log, stop] = [client.log("a"), new AbortController()];
      await log.create();
      await log.createQueue("q");
      const show = ({ record }) => void process.stdout.write(record.lsn + " ");
      if (${String(loop.includes("untilEmpty"))}) await log.append("x");
      else setTimeout(() => log.append("x"), 100).unref();
      const ended = () => (stop.signal.aborted ? "ended, once stopped" : "ended");
      console.log(await ${loop}.then(ended, (error) => error.reason));`;
    const { status, stdout, stderr } = runProgram(daemon, code);
    assert.deepEqual([status, stdout, stderr], [0, `${expected}\n`, ""]);
  }
});
