// Addresses, and the order in which they are tried. An endpoint is HOST:PORT or unix:PATH.

import { type FirmlogError, invalid, isGroupRefusal, isTransient } from "./errors";

// Members that name each other as the leader must not trap a client.
const MAX_REDIRECTS = 3;
const ROOT_SOCKET = "unix:/run/firmlog/firmlog.sock";

// Why a text is not an address: the first that matches.
const TCP_FAULTS: [RegExp, string][] = [
  [/^$/, "an entry is empty"],
  [/[^\0-\x7f]/, "it has a character that is not ASCII"],
  [/:\/\//, "a URL is not an address"],
  [/\//, "a path needs unix: or ring:"],
  [/[\s;]/, "only commas separate addresses"],
  [/^(:[^:]*|\d+)$/, "it has no host, such as 127.0.0.1"],
  [/^([\w.-]+|\[[\w.:-]+\])$/, "it has no port, such as 7420"],
  [/^(:|[^[].*:).*:/, "an IPv6 host goes in brackets, like [::1]:7420"],
  [/^([\w.-]+|\[[\w.:-]+\]):[^:]*$/, "its port is not a number from 1 to 65535"],
  [/./, "its host has a character that no name has"],
];
const PATH_FAULTS: [RegExp, string][] = [
  [/\0|.{108}/s, "a socket's path has at most 107 bytes, and no NUL"],
  [/^\/\/$/, "a URL is not an address"],
  [/^[~$]/, "the shell has not expanded its ~ or $"],
  [/^ /, "a space follows the colon"],
];

function isHostAndPort(text: string): boolean {
  const port = Number(/^(?:[\w.-]+|\[[\w.:-]+\]):(\d+)$/.exec(text)?.[1]);
  return port >= 1 && port <= 65_535;
}

export function ownSocket(): string {
  const [user = 0, runtime] = [process.geteuid?.(), process.env.XDG_RUNTIME_DIR];
  const directory = runtime?.startsWith("/") ? `${runtime}/firmlog` : `/tmp/firmlog-${user}`;
  return user === 0 ? ROOT_SOCKET : `unix:${directory}/firmlog.sock`;
}

function parse(text: string, source: string): string[] {
  const path = /^(?:unix|ring):(.*)/s.exec(text)?.[1];
  if (path === undefined && isHostAndPort(text)) return [text];
  const bytes = Buffer.from(path ?? text).toString("latin1");
  const fault = (path === undefined ? TCP_FAULTS : PATH_FAULTS).find(([form]) => form.test(bytes));
  if (!fault) return path ? [`unix:${path.replace(/^\/+/, "/")}`] : [ownSocket(), ROOT_SOCKET];
  const shown = JSON.stringify(text.slice(0, 128)) + source;
  throw invalid(`bad address ${shown}: ${fault[1]}; use HOST:PORT, unix:PATH or ring:PATH`);
}

/** Goes round the given endpoints and the leader that was named last. */
export class Route {
  /** The first is the one in use. */
  endpoints: string[];
  /** Whether it was given one address. */
  readonly isLone: boolean;
  hasChoice: boolean;
  maxPauseMs: number;
  readonly #given: Set<string>;
  readonly #onlyRings: boolean;
  #redirects = 0;

  constructor(address: string) {
    const whole = address || process.env.FIRMLOG_SERVER || "127.0.0.1:7420";
    const entries = whole.split(",").map((text) => text.replace(/^[ \t-\r]+|[ \t-\r]+$/g, ""));
    this.#given = new Set(entries.flatMap((e) => parse(e, address ? "" : " in $FIRMLOG_SERVER")));
    this.#onlyRings = entries.every((text) => text.startsWith("ring:"));
    this.endpoints = [...this.#given];
    [this.isLone, this.hasChoice] = [entries.length === 1, entries.length > 1];
    this.maxPauseMs = this.isLone ? 1000 : 100;
  }

  /** Moves on because of a failure, unless another call has already. */
  leave(endpoint: string, failure: FirmlogError): void {
    if (isGroupRefusal(failure)) this.maxPauseMs = 100;
    if (endpoint !== this.endpoints[0]) return;
    const [{ leader }, turned] = [failure, [...this.endpoints.slice(1), endpoint]];
    const follows = !this.#onlyRings && isHostAndPort(leader) && this.#redirects < MAX_REDIRECTS;
    const others = turned.filter((each) => each !== leader && this.#given.has(each));
    this.hasChoice ||= follows;
    this.#redirects = follows ? this.#redirects + 1 : 0;
    this.endpoints = follows ? [leader, ...others] : turned;
  }

  /** Whether no further attempt can cure a failure. */
  isFinal(failure: FirmlogError): boolean {
    return !isTransient(failure) || (this.#onlyRings && this.isLone && failure.leader !== "");
  }
}
