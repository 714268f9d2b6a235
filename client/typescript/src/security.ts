// Secures the connections that gRPC makes. Doing that here tells why a handshake failed.

import { lstatSync, readFileSync } from "node:fs";
import { isIP, type Socket } from "node:net";
import { dirname } from "node:path";
import * as tls from "node:tls";
import { Metadata } from "@grpc/grpc-js";
import { checkOptions, type FirmlogError, invalid, refusal } from "./errors";
import { ownSocket } from "./route";
import type { ClientOptions } from "./types";

/** Puts the complaint of Node or OpenSSL in our words. */
export function unreachable(endpoint: string, complaint: string): FirmlogError {
  const cause = complaint
    .replace(/.*(wrong version number|packet length too long).*/s, "it does not use TLS")
    .replace(/.*:([^:]* alert [^:]*):.*/s, "it refused the TLS handshake: $1")
    .replace(/.*Protocol error.*/s, "no answer in HTTP/2: the port needs TLS, or is not for gRPC")
    .replace(/.*Last error: (Error: )?|\. Resolution note:.*/gs, "");
  const isDenied = endpoint.startsWith("unix:") && cause.includes("EACCES");
  if (!isDenied) return refusal("unavailable", `cannot reach a daemon at ${endpoint}: ${cause}`);
  return refusal("permission_denied", `no permission to use ${endpoint}: join its group`);
}

export class Security {
  readonly metadata = new Metadata();
  readonly #tls?: tls.ConnectionOptions;

  constructor({ tls: files, token = "" }: ClientOptions) {
    if (/[^!-~]/.test(token)) throw invalid("the token must be printable ASCII, without spaces");
    if (token) this.metadata.set("authorization", `Bearer ${token}`);
    if (!files) return;
    checkOptions(files, ["caFile", "certFile", "keyFile", "serverName"]);
    const { caFile, certFile, keyFile, serverName: host } = files;
    if (!certFile !== !keyFile) throw invalid("certFile and keyFile go together");
    try {
      const [ca, cert, key] = [caFile, certFile, keyFile].map((file) => file && readFileSync(file));
      if (ca && !ca.includes("-----BEGIN")) throw new Error("caFile is not PEM");
      this.#tls = { secureContext: tls.createSecureContext({ ca, cert, key }), host };
    } catch (error) {
      throw invalid(`cannot use the TLS files: ${(error as Error).message}`);
    }
  }

  /** Takes a socket on which nothing was sent yet. */
  secure(endpoint: string, socket: Socket): Socket {
    if (endpoint === ownSocket() && process.geteuid?.()) {
      // Anybody can make a directory in /tmp, and listen there for our records.
      const { uid } = lstatSync(dirname(endpoint.slice("unix:".length)));
      if (uid !== process.geteuid()) throw new Error("its directory belongs to another user");
    }
    if (!this.#tls || endpoint.startsWith("unix:")) return socket;
    const host = this.#tls.host ?? endpoint.replace(/^\[|\]?:\d+$/g, "");
    const servername = isIP(host) ? undefined : host;
    return tls.connect({ ...this.#tls, socket, host, servername, ALPNProtocols: ["h2"] });
  }
}
