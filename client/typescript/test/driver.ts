// The conformance driver. tests/conformance/README.md defines its protocol.

import { createInterface } from "node:readline";
import * as firmlog from "../src/index";
import { Script } from "./script";

/** Every field that a request may have. Those that only pass through to the client are left out. */
interface Request {
  op: string;
  address: string;
  log?: string;
  logId?: bigint;
  prefix?: string;
  cursor: string;
  producer: string;
  key: Buffer;
  nextLsn?: bigint;
  beforeLsn?: bigint;
  settings?: firmlog.CreateOptions;
  records?: firmlog.NewRecord[];
  writer?: string;
  future?: string;
  reader: string;
  consumer: string;
  load: string;
  queue: string;
  worker: string;
  outputs?: string[];
  untilCaughtUp?: boolean;
  cancel?: boolean;
  useWriter?: boolean;
  count?: number;
  cancelAfterMs?: number;
  timeoutMs?: number;
  threads: number;
  window: number;
  size: number;
  batch: number;
  parts?: number;
  durationMs: number;
}

const MAX_LOAD_RECORDS = 1_000_000;
const BYTES_FIELDS = ["body", "key", "value"];
const PLAIN_NUMBERS = /Ms$|^(count|threads|window|size|batch|parts)$/;
const SMALL_NUMBERS = /^(concurrency|prefetch|maxAttempts|maxPending|maxBufferedBytes)$/;

/** JSON.parse would round an integer, so each is first made into a marked string. */
function parse(line: string): Request {
  const marked = line
    .replace(/"(\w+)": (-?\d+)/g, '"$1": "#$2"')
    .replace(/"\w+":/g, (name) => name.replace(/_(.)/g, (_, next: string) => next.toUpperCase()));
  return JSON.parse(marked, (name, value: unknown) => {
    if (typeof value !== "string") return value;
    if (BYTES_FIELDS.includes(name)) return Buffer.from(value, "base64");
    if (!/^#-?\d+$/.test(value)) return value;
    const isNumber = PLAIN_NUMBERS.test(name) || SMALL_NUMBERS.test(name);
    return isNumber ? Number(value.slice(1)) : BigInt(value.slice(1));
  }) as Request;
}

function format(value: unknown): string {
  if (typeof value === "bigint") return String(value);
  if (value instanceof Buffer) return `"${value.toString("base64")}"`;
  if (Array.isArray(value)) return `[${value.map(format).join()}]`;
  if (typeof value !== "object" || value === null) return JSON.stringify(value);
  const fields = Object.entries(value as Record<string, unknown>)
    .filter(([, field]) => field !== undefined && field !== null)
    .map(([name, field]) => `"${name.replace(/[A-Z]/g, "_$&").toLowerCase()}":${format(field)}`);
  return `{${fields.join()}}`;
}

function ignoreRefusal(error: unknown): void {
  if (!(error instanceof firmlog.FirmlogError)) throw error;
}

class HandlerError extends Error {}

interface Job {
  stop: AbortController;
  result: Promise<unknown>;
}

let client: firmlog.Client | undefined;
const writers = new Map<string, firmlog.Writer>();
const futures = new Map<string, Promise<object>>();
const readers = new Map<string, [AsyncIterator<firmlog.StoredRecord, void>, AbortController]>();
const jobs = new Map<string, Job>();
const scripts = new Map<string, Script>();

function present<T>(value: T | undefined): T {
  if (value === undefined) throw new Error("the request names something that is not there");
  return value;
}

/** Its failure is kept for a later request. */
function kept<T>(promise: Promise<T>): Promise<T> {
  promise.catch(ignoreRefusal);
  return promise;
}

function startJob(name: string, run: (signal: AbortSignal) => Promise<unknown>): void {
  const stop = new AbortController();
  jobs.set(name, { stop, result: kept(run(stop.signal)) });
}

async function consume(log: firmlog.Log, request: Request, signal: AbortSignal) {
  let handled = 0;
  const handler: firmlog.Handler = (record) => {
    handled++;
    if (record.body.toString() === "fail") throw new HandlerError();
    return request.outputs?.map((name) => ({ log: name, record }));
  };
  try {
    await log.consume(request.cursor, handler, { untilCaughtUp: request.untilCaughtUp, signal });
  } catch (error) {
    if (error instanceof HandlerError) return { handled, handlerFailed: true };
    const isCancelled = error instanceof firmlog.FirmlogError && error.reason === "cancelled";
    if (!isCancelled || !signal.aborted) throw error;
  }
  return { handled };
}

async function next({ reader, count = 0, cancelAfterMs }: Request) {
  const [source, stop] = present(readers.get(reader));
  if (cancelAfterMs) setTimeout(() => stop.abort(), cancelAfterMs);
  const records = [];
  while (count === 0 || records.length < count) {
    const { done, value } = await source.next();
    if (done) return { records, end: true };
    records.push(value);
  }
  return { records };
}

/** Keeps `window` calls unanswered while `start` makes more, and returns how many it made. */
async function keepInFlight(window: number, start: (call: number) => Promise<unknown> | false) {
  const unanswered: Promise<unknown>[] = [];
  let calls = 0;
  for (let call; (call = start(calls));) {
    unanswered[calls++ % window] = kept(call);
    await unanswered[calls % window];
  }
  await Promise.all(unanswered);
  return calls;
}

async function load(log: firmlog.Log, request: Request, signal: AbortSignal) {
  const work = async (_: unknown, thread: number) => {
    const target = request.useWriter ? await log.writer() : log;
    return keepInFlight(request.window, (call) => {
      const goesOn = !signal.aborted && call < MAX_LOAD_RECORDS;
      return goesOn && target.append(`${request.load} ${thread} ${call}`);
    });
  };
  return { counts: await Promise.all(Array.from({ length: request.threads }, work)) };
}

async function bench(log: firmlog.Log, { size, batch, window, durationMs, parts = 0 }: Request) {
  const body = Buffer.alloc(size, "x");
  const records = () => Array<Buffer>(batch).fill(body);
  const logs = Array.from({ length: parts }, (_, part) => `${log.name}-${part}`);
  const times: number[] = [];
  const began = performance.now();
  const calls = await keepInFlight(window, () => {
    const now = performance.now();
    if (window === 1) times.push(now);
    if (now - began >= durationMs) return false;
    if (parts === 0) return log.append(batch === 1 ? body : records());
    return present(client).commit({ appends: logs.map((log) => ({ log, records: records() })) });
  });
  const toNanos = (ms = 0) => Math.round(ms * 1e6);
  const nanos = toNanos(performance.now() - began);
  const waits = times.slice(1).map((time, call) => time - present(times[call]));
  waits.sort((a, b) => a - b);
  const [p50Nanos, p99Nanos] = [0.5, 0.99].map((p) => toNanos(waits[Math.floor(waits.length * p)]));
  return { records: calls * batch * (parts || 1), nanos, p50Nanos, p99Nanos };
}

async function handle(request: Request): Promise<unknown> {
  const except = (...names: (keyof Request)[]): object => {
    const taken: string[] = ["op", "log", "logId", ...names];
    return Object.fromEntries(Object.entries(request).filter(([name]) => !taken.includes(name)));
  };
  if (request.op === "connect") {
    await client?.close().catch(ignoreRefusal);
    for (const names of [writers, futures, readers, jobs, scripts]) names.clear();
    client = await firmlog.connect(request.address, except("address"));
    return;
  }
  const connected = present(client);
  const log = connected.log(request.log ?? "").withId(request.logId ?? 0n);
  const { cursor, producer, queue, worker, writer, future, timeoutMs } = request;
  switch (request.op) {
    case "close":
      return connected.close().catch(ignoreRefusal);
    case "flush":
      return connected.flush().catch(ignoreRefusal);
    case "get_info":
      return connected.getInfo(except());
    case "list_logs": {
      const logs = [];
      for await (const each of connected.listLogs(request.prefix, { timeoutMs })) logs.push(each);
      return { logs };
    }
    case "create_log":
      return { log: await log.create({ ...request.settings, timeoutMs }) };
    case "update_log":
      return { log: await log.update(except()) };
    case "delete_log":
      return log.delete(except());
    case "describe_log":
      return { log: await log.describe(except()) };
    case "fence":
      return log.fence(except());
    case "trim":
      return log.trim(request.beforeLsn ?? 0n, except("beforeLsn"));
    case "get_producer":
      return log.getProducer(producer, { timeoutMs });
    case "delete_producer":
      return log.deleteProducer(producer, { timeoutMs });
    case "get_latest":
      return log.getLatest(request.key, { timeoutMs });
    case "set_cursor":
      return { cursor: await log.setCursor(cursor, request.nextLsn ?? 0n, except("cursor")) };
    case "get_cursor":
      return { cursor: await log.getCursor(cursor, { timeoutMs }) };
    case "delete_cursor":
      return log.deleteCursor(cursor, { timeoutMs });
    case "list_cursors":
      return { cursors: await log.listCursors({ timeoutMs }) };
    case "open_writer":
      writers.set(present(writer), await log.writer(except("writer")));
      return;
    case "append": {
      if (future) await connected.ready();
      const target = writer ? present(writers.get(writer)) : log;
      const answer = target.append(request.records ?? [], except("records", "writer", "future"));
      if (!future) return answer;
      futures.set(future, kept(answer));
      return;
    }
    case "wait":
      return present(futures.get(present(future)));
    case "commit":
      return { parts: await connected.commit(except("timeoutMs"), { timeoutMs }) };
    case "open_reader": {
      const stop = new AbortController();
      readers.set(request.reader, [log.read({ ...except("reader"), signal: stop.signal }), stop]);
      return;
    }
    case "read_batches": {
      const batches = [];
      for await (const batch of log.readBatches(except())) batches.push(batch);
      return { batches };
    }
    case "next":
      return next(request);
    case "start_consumer":
      startJob(request.consumer, (signal) => consume(log, request, signal));
      return;
    case "end_consumer":
      if (request.cancel) present(jobs.get(request.consumer)).stop.abort();
      return present(jobs.get(request.consumer)).result;
    case "create_queue": {
      const options = { ...except("queue", "settings"), ...request.settings };
      return { queue: await log.createQueue(queue, options) };
    }
    case "update_queue":
      return { queue: await log.updateQueue(queue, { ...request.settings, timeoutMs }) };
    case "delete_queue":
      return log.deleteQueue(queue, { timeoutMs });
    case "describe_queue":
      return { queue: await log.describeQueue(queue, { timeoutMs }) };
    case "list_queues":
      return { queues: await (request.log ? log : connected).listQueues({ timeoutMs }) };
    case "list_pending": {
      const records = [];
      for await (const each of log.listPending(queue, { timeoutMs })) records.push(each);
      return { records };
    }
    case "redrive":
      return log.redrive(queue, except("queue"));
    case "start_worker": {
      const script = new Script(request.outputs ?? []);
      const options = except("queue", "worker", "outputs");
      scripts.set(worker, script);
      startJob(worker, (signal) => log.work(queue, script.handle, { ...options, signal }));
      return;
    }
    case "watch_worker":
      return present(scripts.get(worker)).seen;
    case "open_gate":
      return present(scripts.get(worker)).gate.abort();
    case "stop_worker":
      return present(jobs.get(worker)).stop.abort();
    case "end_worker":
      return present(jobs.get(worker)).result;
    case "start_load":
      startJob(request.load, (signal) => load(log, request, signal));
      return;
    case "stop_load":
      present(jobs.get(request.load)).stop.abort();
      return present(jobs.get(request.load)).result;
    case "bench":
      return bench(log, request);
  }
  throw new Error(`there is no op ${request.op}`);
}

async function main(): Promise<void> {
  for await (const line of createInterface({ input: process.stdin })) {
    let answer;
    try {
      answer = { ok: (await handle(parse(line))) ?? {} };
    } catch (error) {
      ignoreRefusal(error);
      const { reason, outcome, message, actual, actualEnd, leader } = error as firmlog.FirmlogError;
      answer = { error: { reason, outcome, message, actual, actualEnd, leader } };
    }
    process.stdout.write(`${format(answer)}\n`);
  }
  await client?.close().catch(ignoreRefusal);
}

void main();
