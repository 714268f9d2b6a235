// What callers pass in. firmlog.proto explains the fields that are taken from its messages.

import type * as pb from "./messages";

/** A string is stored as UTF-8, and reads back as a Buffer. */
export type Bytes = string | Uint8Array;

/** A body alone, or a record's parts. It is copied before the call that takes it returns. */
export type NewRecord = Bytes | { body?: Bytes; key?: Bytes; headers?: readonly NewHeader[] };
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

/** At most one of `fromLsn`, `sinceUnixNanos`, `last` and `cursor` says where to start. */
export type ReadOptions = Omit<pb.ReadRequest, "log" | "logId"> & { signal?: AbortSignal };

type CommitAppend = Pick<pb.AppendRequest, "log" | "logId" | "records" | Conditions>;
/** At most one append for each log and one move for each cursor, and 256 in all. */
export type Commit = { appends?: CommitAppend[]; cursors?: pb.SetCursorRequest[] };

/** A record that a consumer's handler wants appended to a log. */
export type Output = { log: string; record: NewRecord };

// eslint-disable-next-line @typescript-eslint/no-invalid-void-type -- A handler need not return.
type Outputs = readonly Output[] | void;
export type Handler = (record: pb.StoredRecord) => Outputs | Promise<Outputs>;

/** With `untilCaughtUp`, it does not follow, and returns once the log's end is committed. */
export type ConsumeOptions = { untilCaughtUp?: boolean; signal?: AbortSignal };
