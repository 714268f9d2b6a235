import { once } from "node:events";
import type { Socket } from "node:net";
import * as grpc from "@grpc/grpc-js";
import { decode } from "./codec";
import type { Connector } from "./connector";
import { FirmlogError } from "./errors";
import type { Messages, Reason } from "./messages";
import { unreachable } from "./security";

type Answered<Name> = Name extends `${infer Method}Response` ? Method : never;
export type Method = Answered<keyof Messages>;
export type Response<Name extends Method> = Messages[`${Name}Response`];
export type Stream = grpc.ClientDuplexStream<Uint8Array, unknown>;

const TICK_MS = 250;
const CHANNEL_OPTIONS = {
  "grpc.enable_http_proxy": 0,
  "grpc.enable_retries": 0,
  "grpc.service_config_disable_resolution": 1,
  "grpc.use_local_subchannel_pool": 1,
  "grpc-node.flow_control_window": 2 << 20,
};
// For a status that has no details. Any other is what a broken connection gives.
const REASONS: Partial<Record<grpc.status, Reason>> = {
  [grpc.status.DEADLINE_EXCEEDED]: "deadline_exceeded",
  [grpc.status.PERMISSION_DENIED]: "permission_denied",
  [grpc.status.UNAUTHENTICATED]: "permission_denied",
  [grpc.status.RESOURCE_EXHAUSTED]: "unspecified",
  [grpc.status.UNIMPLEMENTED]: "unspecified",
};

/** One connection to one endpoint. It never reconnects, and closes if the daemon goes silent. */
export class Link {
  /** When the daemon last answered; 0 until it has. */
  heardAt = 0;
  readonly #client: grpc.Client;
  readonly #watch: NodeJS.Timeout;
  #socket?: Socket;
  #probe?: Promise<Link | FirmlogError>;
  #calls = 0;
  #quietMs = 0;
  #closedBecause?: string;

  constructor(
    readonly endpoint: string,
    readonly owner: Connector,
  ) {
    // gRPC's hook for other kinds of security is the only way to get hold of its socket.
    const credentials = grpc.credentials.createInsecure();
    const stock = credentials._createSecureConnector.bind(credentials);
    const connect = (plain: Socket) => this.#adopt(plain);
    credentials._createSecureConnector = (...given) => ({ ...stock(...given), connect });
    const target = endpoint.startsWith("unix:") ? endpoint : `dns:${endpoint}`;
    this.#client = new grpc.Client(target, credentials, CHANNEL_OPTIONS);
    this.#watch = setInterval(() => this.#tick(owner.route.hasChoice), TICK_MS).unref();
  }

  /** Whether it is connected, or may yet be. */
  get isAlive(): boolean {
    const state = this.#client.getChannel().getConnectivityState(false);
    return state === grpc.connectivityState.READY || !(this.heardAt || this.#closedBecause);
  }

  close(because: string): void {
    this.#closedBecause ??= because;
    clearInterval(this.#watch);
    this.#client.close();
    this.#socket?.destroy(); // Or gRPC would wait to say goodbye to a frozen daemon.
  }

  /** Asks for a sign of life. If that fails, it closes and gives the reason. */
  probe(): Promise<Link | FirmlogError> {
    return (this.#probe ??= this.#ask().finally(() => (this.#probe = undefined)));
  }

  /** On the wire, a call with one request or one response is a stream like any other. */
  open(method: Method, timeoutMs = Infinity): Stream {
    const parse = (bytes: Buffer) => {
      [this.heardAt, this.#quietMs] = [performance.now(), 0];
      return decode(`${method}Response`, bytes);
    };
    const [path, same] = [`/firmlog.v1.LogService/${method}`, (bytes: unknown) => bytes as Buffer];
    const [{ metadata }, deadline] = [this.owner.security, Date.now() + Math.ceil(timeoutMs)];
    const stream = this.#client.makeBidiStreamRequest(path, same, parse, metadata, { deadline });
    this.#calls++;
    // A stream that was cancelled has no other listener for its error.
    return stream.on("status", () => this.#calls--).on("error", () => undefined);
  }

  /** Converts the failure of a call. */
  explain(error: unknown): FirmlogError {
    if (error instanceof FirmlogError) return error;
    const { code, details, metadata, message } = error as Partial<grpc.ServiceError>;
    for (const trailer of metadata?.get("grpc-status-details-bin") ?? []) {
      const all = decode("StatusDetails", trailer as Buffer).details;
      const detail = all.find(({ typeUrl }) => typeUrl.endsWith("/firmlog.v1.Error"));
      if (detail) return new FirmlogError(decode("Refusal", detail.value));
    }
    const reason = (code && REASONS[code]) || "unavailable";
    const text = (this.#closedBecause ?? details ?? message) || "the connection was lost";
    return new FirmlogError({ reason, message: text }, "unknown");
  }

  async #ask(): Promise<Link | FirmlogError> {
    this.#quietMs = 0;
    try {
      await this.open("GetInfo").end(Buffer.alloc(0)).toArray();
      return this;
    } catch (error) {
      const failure = this.explain(error);
      this.close(failure.message);
      if (failure.reason === "permission_denied") return new FirmlogError(failure, "not_written");
      return unreachable(this.endpoint, failure.message);
    }
  }

  async #adopt(plain: Socket): Promise<{ socket: Socket; secure: boolean }> {
    if (this.#socket || this.#closedBecause) throw new Error("the connection was lost");
    const socket = (this.#socket = this.owner.security.secure(this.endpoint, plain).unref());
    // Each call that is waited for has a timer, so an idle client lets the process end.
    socket.ref = () => socket;
    socket.on("error", (error) => this.close(error.message));
    if (socket !== plain) await once(socket, "secureConnect");
    return { socket, secure: socket !== plain };
  }

  // It counts ticks and not time, so that a blocked event loop is not taken for a silent daemon.
  #tick(hasChoice: boolean): void {
    const [periodMs, limitMs] = hasChoice && this.heardAt ? [500, 2000] : [20_000, 30_000];
    this.#quietMs = this.#calls > 0 ? this.#quietMs + TICK_MS : 0;
    if (this.#probe && this.#quietMs >= limitMs) this.close("the daemon stopped answering");
    else if (this.#calls === 0 && !this.isAlive) this.close("the connection was lost");
    else if (this.#quietMs >= periodMs) void this.probe();
  }
}
