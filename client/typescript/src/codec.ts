// Protobuf. What is sent is checked first, since a caller may have no type checker.

import { Enum, type Field, Root, Type, Writer } from "protobufjs/light";
import { checkLimit, invalid, plain } from "./errors";
import { type Messages, SCHEMA, type StoredRecord } from "./messages";
import type { Records } from "./types";

export const MAX_BATCH_RECORDS = 32_768;
export const MAX_BATCH_BYTES = 3 << 20;
export const MAX_COMMIT_BYTES = 3_932_160;
const ROOT = Root.fromJSON({ nested: SCHEMA } as object).resolveAll();
const [RECORD, APPEND] = [ROOT.lookupType("StoredRecord"), ROOT.lookupType("AppendRequest")];
const DECODED = { longs: BigInt, enums: String, defaults: true };

const isBytes = (value: unknown) => typeof value === "string" || value instanceof Uint8Array;
const toBytes = (value: string | Uint8Array) =>
  typeof value === "string" ? Buffer.from(value) : value;

function toValue({ name, type, resolvedType: named }: Field, value: unknown): unknown {
  if (named instanceof Type) return named === RECORD ? toRecord(value) : toMessage(named, value);
  if (named instanceof Enum && Object.hasOwn(named.values, value as string)) {
    return named.values[value as string];
  }
  if (type === "bytes" && isBytes(value)) return toBytes(value);
  if (type === "bool" && typeof value === "boolean") return value;
  if (type === "string" && typeof value === "string" && value.length < 65_536) return value;
  if (type === "uint32" && typeof value === "number" && value === value >>> 0) return value;
  if (type.endsWith("64") && (typeof value === "bigint" || Number.isSafeInteger(value))) {
    const whole = BigInt(value as bigint | number);
    const fits = whole === BigInt[/^(uint|fixed)/.test(type) ? "asUintN" : "asIntN"](64, whole);
    if (fits) return { low: Number(whole & 0xffffffffn), high: Number(whole >> 32n) };
  }
  throw invalid(`${name} cannot be the ${typeof value} ${String(value).slice(0, 40)}`);
}

function toMessage(type: Type, given: unknown): object {
  const message: Record<string, unknown> = {};
  for (const [name, value] of Object.entries(plain(given) as object) as [string, unknown][]) {
    const field = type.fields[name];
    if (!field) throw invalid(`there is no field or option ${name}`);
    // A cursor that is given no position would go back to the oldest record.
    if (value === undefined && name !== "nextLsn") continue;
    if (type === RECORD && /^(lsn|time)/.test(name)) continue;
    if (!field.repeated) message[name] = toValue(field, value);
    else message[name] = [value].flat().map((item) => toValue(field, item));
  }
  return message;
}

/** Its `size` is what counts towards the limits. */
function toRecord(given: unknown): { size: number } {
  const record = isBytes(given) ? { body: toBytes(given) } : toMessage(RECORD, given);
  const { body, key, headers, writerTimeUnixNanos } = record as Partial<StoredRecord>;
  let size = (body?.length ?? 0) + (key?.length ?? 0) + (writerTimeUnixNanos === undefined ? 0 : 8);
  checkLimit("a record's headers", headers?.length ?? 0, 64);
  for (const { name = "", value = [] } of (headers ?? []) as { name?: string; value?: Buffer }[]) {
    if (!/^[ -~]+$/.test(name)) throw invalid("a header's name must be printable ASCII, not empty");
    size += checkLimit("a header name's bytes", name.length, 255) + 8;
    size += checkLimit("a header value's bytes", value.length, 65_535);
  }
  checkLimit("a record's bytes", size, 1 << 20);
  return { body, key, headers, writerTimeUnixNanos, size } as never;
}

export function encode<Name extends keyof Messages>(name: Name, value: Messages[Name]): Uint8Array {
  const type = ROOT.get(name) as Type;
  return type.encode(toMessage(type, value)).finish();
}

export function decode<Name extends keyof Messages>(name: Name, bytes: Buffer): Messages[Name] {
  const type = ROOT.get(name) as Type;
  return type.toObject(type.decode(bytes), DECODED) as Messages[Name];
}

/** Encodes the `records` of an AppendRequest. Such pieces merge by concatenation. */
export function pack(given: Records): { bytes: Uint8Array; count: number; size: number } {
  const records = Array.isArray(given) ? Array.from(given, toRecord) : [toRecord(given)];
  const count = checkLimit("a batch's records", records.length, MAX_BATCH_RECORDS);
  if (count === 0) throw invalid("the batch has no records");
  const size = records.reduce((sum, { size }) => sum + size, 0);
  checkLimit("a batch's bytes", size, MAX_BATCH_BYTES);
  return { bytes: APPEND.encode({ records }).finish(), count, size };
}

export const lengthOf = (pieces: Uint8Array[]) => pieces.reduce((sum, p) => sum + p.length, 0);

/** Makes the pieces of a message into those of a field that holds it. */
export function asField(number: number, pieces: Uint8Array[]): Uint8Array[] {
  const tag = new Writer().uint32((number << 3) | 2);
  return [tag.uint32(lengthOf(pieces)).finish(), ...pieces];
}
