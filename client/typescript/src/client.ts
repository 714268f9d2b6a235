import { encode } from "./codec";
import { Connector } from "./connector";
import { checkOptions, checkPositive } from "./errors";
import { Log } from "./log";
import type { GetInfoResponse, LogInfo, QueueInfo } from "./messages";
import { Pipeline } from "./pipeline";
import { Queue } from "./queue";
import type { AppendResult, CallOptions, ClientOptions, Commit } from "./types";

const LIMITS = ["timeoutMs", "connectWaitMs", "maxBufferedBytes"] as const;

/** Share one among all your logs. An idle one does not keep the process alive. */
export class Client {
  /** @internal */
  constructor(private readonly pipeline: Pipeline) {}

  /** Asks the daemon nothing. */
  log(name: string): Log {
    return new Log(this.pipeline, name, 0n);
  }

  getInfo(options: CallOptions = {}): Promise<GetInfoResponse> {
    return this.pipeline.connector.call("GetInfo", options);
  }

  /** Yields logs in name order, fetching a page at a time. */
  async *listLogs(prefix = "", options?: CallOptions): AsyncGenerator<LogInfo, void> {
    const request = { ...options, prefix, pageToken: "" };
    do {
      const page = await this.pipeline.connector.call("ListLogs", request);
      yield* page.logs;
      request.pageToken = page.nextPageToken;
    } while (request.pageToken);
  }

  /** The queues of every log, in order of log and name. */
  async listQueues(options: CallOptions = {}): Promise<QueueInfo[]> {
    return (await this.pipeline.connector.call("ListQueues", options)).queues;
  }

  /** Makes all of the changes or none, and gives one result for each append. */
  async commit(commit: Commit, options: CallOptions = {}): Promise<AppendResult[]> {
    return (await this.pipeline.commit([encode("Commit", commit)], options)).parts;
  }

  /** Resolves once the buffer has room. A loop that does not await its appends awaits this. */
  ready(): Promise<void> {
    return this.pipeline.ready();
  }

  /** Waits for all appends so far, and throws the first failure of a `submit` since the last. */
  flush(): Promise<void> {
    return this.pipeline.flush();
  }

  /** Refuses new appends, flushes, and then cancels reads, workers and other calls. */
  close(): Promise<void> {
    return this.pipeline.close();
  }
}

/**
 * The address is HOST:PORT, unix:PATH, ring:PATH (which uses gRPC on that socket) or a list of them
 * with commas. The default is $FIRMLOG_SERVER, else 127.0.0.1:7420.
 */
export async function connect(address = "", options: ClientOptions = {}): Promise<Client> {
  checkOptions(options, [...LIMITS, "atMostOnce", "tls", "token", "signal"]);
  for (const name of LIMITS) if (options[name] !== 0) checkPositive(name, options[name] ?? 1);
  const connector = new Connector(address, options);
  await connector.reach(options);
  const { atMostOnce = false, maxBufferedBytes = 32 << 20 } = options;
  return new Client(new Pipeline(connector, new Queue(atMostOnce), maxBufferedBytes));
}
