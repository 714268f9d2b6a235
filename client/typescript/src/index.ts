/// <reference types="node" preserve="true" />

export { Client, connect } from "./client";
export { FirmlogError } from "./errors";
export { NotDone } from "./leases";
export { Log, Writer } from "./log";
export type { Cursor, FenceResponse, GetInfoResponse, GetLatestResponse } from "./messages";
export type { GetProducerResponse, Header, LogInfo, LogSettings, ReadResponse } from "./messages";
export type { Reason, Refusal, StoredRecord, TrimResponse, WhenFull } from "./messages";
export type { PendingRecord, PendingState, QueueInfo, QueueSettings } from "./messages";
export type { Filter, RedriveResponse } from "./messages";
export type * from "./types";
