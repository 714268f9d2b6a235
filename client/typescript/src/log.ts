import { encode } from "./codec";
import { consume } from "./consume";
import { has, invalid, plain } from "./errors";
import type { Method } from "./link";
import type * as pb from "./messages";
import type { Pipeline, Target } from "./pipeline";
import type { Lane } from "./queue";
import { read } from "./read";
import type * as api from "./types";
import { Loop } from "./work";

/** What a log and a writer share. Calls are sent in order, and those that wait are merged. */
export class Appender {
  /** @internal */
  constructor(
    /** @internal */ readonly pipeline: Pipeline,
    /** @internal */ protected readonly target: Target,
  ) {}

  /** Resolves once the records are durable. */
  async append(records: api.Records, options?: api.AppendOptions): Promise<api.AppendResult> {
    return await this.pipeline.append(this.target, records, options);
  }

  /** Resolves once the buffer has room for more. A flush or close reports a later failure. */
  async submit(records: api.Records, options?: api.AppendOptions): Promise<void> {
    const [{ unreported }, { lane }] = [this.pipeline, this.target];
    this.pipeline.append(this.target, records, options).catch((error: unknown) => {
      if (!unreported.has(lane)) unreported.set(lane, error as Error);
    });
    await this.pipeline.ready();
  }
}

/** Appends to one log in order. After one failure, the rest fail as `aborted`. */
export class Writer extends Appender {
  /** Where a named producer stood when the writer was made. */
  start: pb.GetProducerResponse = { nextSequence: 1n, lastLsn: 0n, checksum: 0 };

  /** Waits for its appends so far, and throws the failure that stopped it, if one has. */
  flush(): Promise<void> {
    return this.pipeline.flush(this.target.lane);
  }
}

/** A log's name. Its appends are independent: a failure affects one call alone. */
export class Log extends Appender {
  /** @internal */
  constructor(
    pipeline: Pipeline,
    readonly name: string,
    /** If it is not 0, the id that the log must have. */
    readonly id: bigint,
  ) {
    super(pipeline, { head: { log: name, logId: id } });
  }

  withId(id: bigint | number): Log {
    return new Log(this.pipeline, this.name, BigInt(id));
  }

  /** With `existOk`, a log that exists keeps its settings. */
  async create(options: api.CreateOptions = {}): Promise<pb.LogInfo> {
    const { timeoutMs, signal, existOk, ...settings } = plain(options);
    const request = { log: this.name, settings, timeoutMs, signal };
    try {
      return (await this.pipeline.connector.call("CreateLog", request)).log;
    } catch (error) {
      if (existOk && has(error, "log_exists")) return this.describe({ timeoutMs, signal });
      throw error;
    }
  }

  async describe(options?: api.CallOptions): Promise<pb.LogInfo> {
    return (await this.#call("DescribeLog", options)).log;
  }

  /** Changes the settings that are given. */
  async update(options: api.UpdateOptions): Promise<pb.LogInfo> {
    return (await this.#call("UpdateLog", options)).log;
  }

  async delete(options?: api.FencedOptions): Promise<void> {
    await this.#call("DeleteLog", options);
  }

  /** Takes the log over: from now on, changes need the token that this returns. */
  async fence(options?: api.FenceOptions): Promise<pb.FenceResponse> {
    return this.#call("Fence", options);
  }

  async trim(beforeLsn: bigint, options?: api.FencedOptions): Promise<pb.TrimResponse> {
    return this.#call("Trim", options, { beforeLsn });
  }

  async getLatest(key: api.Bytes, options?: api.CallOptions): Promise<pb.GetLatestResponse> {
    return this.#call("GetLatest", options, { key });
  }

  async getProducer(producer: string, options?: api.CallOptions): Promise<pb.GetProducerResponse> {
    return this.#call("GetProducer", options, { producer });
  }

  async deleteProducer(producer: string, options?: api.CallOptions): Promise<void> {
    await this.#call("DeleteProducer", options, { producer });
  }

  async setCursor(cursor: string, to: bigint, options?: api.CursorOptions): Promise<pb.Cursor> {
    return (await this.#call("SetCursor", options, { cursor, nextLsn: to })).cursor;
  }

  async getCursor(cursor: string, options?: api.CallOptions): Promise<pb.Cursor> {
    return (await this.#call("GetCursor", options, { cursor })).cursor;
  }

  async deleteCursor(cursor: string, options?: api.CallOptions): Promise<void> {
    await this.#call("DeleteCursor", options, { cursor });
  }

  async listCursors(options?: api.CallOptions): Promise<pb.Cursor[]> {
    return (await this.#call("ListCursors", options)).cursors;
  }

  /** With a `producer`, a later run can go on from `start`, or repeat calls from a `sequence`. */
  async writer(options: api.WriterOptions = {}): Promise<Writer> {
    const { producer, sequence, fenceToken, ...limits } = plain(options);
    encode("AppendRequest", { producer, sequence, fenceToken }); // Which checks them.
    if (sequence && !producer) throw invalid("a sequence needs a producer");
    const { id } = await this.describe(limits);
    const lane: Lane = { repeats: Boolean(sequence), lastBatch: 0 };
    const head = { log: this.name, logId: id, fenceToken };
    const writer = new Writer(this.pipeline, { head, lane });
    if (!producer) return writer;
    writer.start = await this.withId(id).getProducer(producer, limits);
    lane.named = { producer, sequence: BigInt(sequence || writer.start.nextSequence) };
    return writer;
  }

  /** Yields records in LSN order or its reverse. Leaving the loop ends the read. */
  async *read(options?: api.ReadOptions): AsyncGenerator<pb.StoredRecord, void> {
    for await (const { records } of this.readBatches(options)) yield* records;
  }

  /** Yields the daemon's responses, which may have no records, and show a search's progress. */
  readBatches(options: api.ReadOptions = {}): AsyncGenerator<pb.ReadResponse, void> {
    const { signal, ...request } = this.#request(options);
    return read(this.pipeline.connector, request, signal);
  }

  /**
   * Gives each record from the cursor on to the handler, and commits what that returns with the
   * cursor. If it is cancelled or the handler throws, it commits what was handled, and throws.
   */
  consume(cursor: string, handler: api.Handler, options: api.ConsumeOptions = {}): Promise<void> {
    return consume(this, cursor, handler, options);
  }

  async createQueue(queue: string, options: api.CreateQueueOptions = {}): Promise<pb.QueueInfo> {
    const { timeoutMs, signal, fromLsn, onlyNew, ...settings } = plain(options);
    const request = { timeoutMs, signal, queue, fromLsn, onlyNew, settings };
    return (await this.#call("CreateQueue", request)).queue;
  }

  /** Changes the settings that are given. */
  async updateQueue(queue: string, options: api.UpdateQueueOptions): Promise<pb.QueueInfo> {
    const { timeoutMs, signal, ...settings } = plain(options);
    return (await this.#call("UpdateQueue", { timeoutMs, signal, queue, settings })).queue;
  }

  async deleteQueue(queue: string, options?: api.CallOptions): Promise<void> {
    await this.#call("DeleteQueue", options, { queue });
  }

  async describeQueue(queue: string, options?: api.CallOptions): Promise<pb.QueueInfo> {
    return (await this.#call("DescribeQueue", options, { queue })).queue;
  }

  async listQueues(options?: api.CallOptions): Promise<pb.QueueInfo[]> {
    return (await this.#call("ListQueues", options)).queues;
  }

  /** Yields the records that were handed out and are not finished, fetching a page at a time. */
  async *listPending(
    queue: string,
    options?: api.CallOptions,
  ): AsyncGenerator<pb.PendingRecord, void> {
    let fromLsn = 0n;
    do {
      const page = await this.#call("ListPending", options, { queue, fromLsn });
      yield* page.records;
      fromLsn = page.nextLsn;
    } while (fromLsn);
  }

  /** Gives the queue's rejected records and dead letters a fresh start. */
  async redrive(queue: string, options?: api.RedriveOptions): Promise<pb.RedriveResponse> {
    return this.#call("Redrive", options, { queue });
  }

  /**
   * Gives the handler records that it shares with the queue's other workers, and settles each with
   * what that returns. Once a daemon has answered, it waits out outages, but when it is stopping,
   * only for the client's timeout. A failure cancels the handlers. It always waits for them to end.
   */
  async work(queue: string, handler: api.JobHandler, options: api.WorkOptions = {}): Promise<void> {
    await new Loop(this.pipeline.connector, this.#request({ queue }), handler, options).run();
  }

  #call<Name extends Method>(method: Name, options: object = {}, fields = {}) {
    return this.pipeline.connector.call(method, { ...this.#request(options), ...fields });
  }

  #request<Options extends object>(options: Options) {
    if ("log" in plain(options) || "logId" in options) throw invalid("for a log's id, use withId");
    return { ...options, log: this.name, logId: this.id };
  }
}
