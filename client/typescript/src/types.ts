// What callers pass in. firmlog.proto explains the fields that are taken from its messages.

import type * as pb from "./messages";

/** A string is stored as UTF-8, and reads back as a Buffer. */
export type Bytes = string | Uint8Array;

/** A body alone, or a record's parts. It is copied before the call that takes it returns. */
export type NewRecord =
  | Bytes
  | { body?: Bytes; key?: Bytes; headers?: readonly NewHeader[]; writerTimeUnixNanos?: bigint };
type NewHeader = { name: string; value?: Bytes };

/** Several are stored together, with consecutive LSNs, or not at all. */
export type Records = NewRecord | readonly NewRecord[];

/**
 * PEM files. With no `caFile`, Node's own authorities are trusted. `serverName` is the name that
 * the daemon's certificate must have, if it is not the address's host.
 */
export type TlsOptions = Partial<Record<"caFile" | "certFile" | "keyFile" | "serverName", string>>;

export interface ClientOptions {
  /** Limits each call, retries included. The default is 30 s. */
  timeoutMs?: number;
  /** How long `connect` keeps trying. By default it tries each address once. */
  connectWaitMs?: number;
  /** How much may be unanswered before `submit` and `ready` wait. The default is 32 MiB. */
  maxBufferedBytes?: number;
  /** Fails appends that are in doubt as unknown, but for a named writer's, and resends none. */
  atMostOnce?: boolean;
  /** For HOST:PORT addresses. */
  tls?: TlsOptions;
  token?: string;
  /** Cancels `connect` alone. */
  signal?: AbortSignal;
}

/** The timeout takes the place of the client's. */
export type CallOptions = { timeoutMs?: number; signal?: AbortSignal };

/** A call's options, with some fields of its request. */
type With<Request, Fields extends keyof Request> = CallOptions & Pick<Request, Fields>;
type Conditions = "fenceToken" | "expectedNextLsn" | "expectedKeyLsn";
type Settings = Omit<pb.UpdateLogRequest, "log" | "logId" | "fenceToken">;

export type AppendOptions = With<pb.AppendRequest, Conditions>;
export type AppendResult = Omit<pb.AppendResponse, "parts">;
export type CreateOptions = CallOptions & Settings & { indexKeys?: boolean; existOk?: boolean };
export type UpdateOptions = With<pb.UpdateLogRequest, "fenceToken"> & Settings;
export type CursorOptions = With<pb.SetCursorRequest, "expectedNextLsn" | "holds" | "fenceToken">;
export type FencedOptions = With<pb.TrimRequest, "fenceToken">;
export type FenceOptions = With<pb.FenceRequest, "expectedToken">;
export type WriterOptions = With<pb.AppendRequest, "producer" | "sequence" | "fenceToken">;

/**
 * At most one of `fromLsn`, `sinceUnixNanos`, `last` and `cursor` says where to start. Each of the
 * `filters` has one of `regex` (a string, in RE2's syntax), `header`, `headerName` and `key`.
 */
export type ReadOptions = Omit<pb.ReadRequest, "log" | "logId"> & { signal?: AbortSignal };

type CommitAppend = Pick<pb.AppendRequest, "log" | "logId" | "records" | Conditions>;
/** At most one append for each log and one move for each cursor, and 256 in all. */
export type Commit = { appends?: CommitAppend[]; cursors?: pb.SetCursorRequest[] };

/** A record that a consumer's or a worker's handler wants appended to a log. */
export type Output = { log: string; record: NewRecord };

// eslint-disable-next-line @typescript-eslint/no-invalid-void-type -- A handler need not return.
type Outputs = readonly Output[] | void;
export type Handler = (record: pb.StoredRecord) => Outputs | Promise<Outputs>;

/** With `untilCaughtUp`, it does not follow, and returns once the log's end is committed. */
export type ConsumeOptions = { untilCaughtUp?: boolean; signal?: AbortSignal };

/** A setting that is left out keeps its value, or its default. */
export type NewQueueSettings = {
  [Name in keyof pb.QueueSettings]?: pb.QueueSettings[Name] extends bigint
    ? bigint | number
    : pb.QueueSettings[Name];
};
export type CreateQueueOptions = With<pb.CreateQueueRequest, "fromLsn" | "onlyNew"> &
  NewQueueSettings;
export type UpdateQueueOptions = CallOptions & NewQueueSettings;
export type RedriveOptions = With<pb.RedriveRequest, "limit">;

/** One attempt at a queue's record, counted from 1. The signal aborts if its lease is lost. */
export type Job = { record: pb.StoredRecord; attempt: number; signal: AbortSignal };
/** Returning is done, and throwing is a retry, or what a `NotDone` says. */
export type JobHandler = (job: Job) => Outputs | Promise<Outputs>;

export interface WorkOptions {
  /** How many handlers run at once. The default is 1. With `prefetch`, it is at most 1,000. */
  concurrency?: number;
  /** How many more records are held ready for them. The default is 0. */
  prefetch?: number;
  /** Returns once the queue has nothing unfinished. */
  untilEmpty?: boolean;
  /** The worker's name among pending records. The default is the host and the pid. */
  name?: string;
  /** Stops gracefully: running handlers finish, and their records are settled. */
  signal?: AbortSignal;
}
