// Runs the daemon that $FIRMLOGD names, and programs that use it.

import { type ChildProcess, spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { type AddressInfo, createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import type { TestContext } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";

export const PACKAGE = join(__dirname, "../..");
const PROGRAM = process.env.FIRMLOGD ?? join(PACKAGE, "../../build/bin/firmlogd");

async function freeAddress(): Promise<string> {
  const holder = createServer().listen(0, "127.0.0.1");
  await once(holder, "listening");
  const { port } = holder.address() as AddressInfo;
  await once(holder.close(), "close");
  return `127.0.0.1:${port}`;
}

export class Daemon {
  readonly directory = mkdtempSync(join(tmpdir(), "firmlog-"));
  readonly address = `unix:${this.directory}/socket`;
  tcp = "";
  #process?: ChildProcess;

  /** It ends with the test. */
  static async start(context: TestContext): Promise<Daemon> {
    const daemon = new Daemon();
    context.after(async () => {
      await daemon.kill();
      rmSync(daemon.directory, { recursive: true });
    });
    await daemon.launch();
    return daemon;
  }

  async launch(): Promise<void> {
    this.tcp = await freeAddress();
    const places = [`--data=${this.directory}/data`, `--socket=${this.directory}/socket`];
    const flags = [...places, `--listen=${this.tcp}`, "--medium=emulated", "--journal-size=16MiB"];
    const child = spawn(PROGRAM, flags, { stdio: ["ignore", "ignore", "pipe"] });
    this.#process = child;
    const lines = [];
    for await (const line of createInterface({ input: child.stderr })) {
      if (line.endsWith(" ready")) return;
      lines.push(line);
    }
    throw new Error(`firmlogd did not start: ${lines.join("\n")}`);
  }

  /** Its threads may run on for a while after the signal, so this waits for each. */
  async pause(): Promise<void> {
    this.#process?.kill("SIGSTOP");
    const threads = `/proc/${this.#process?.pid ?? 0}/task`;
    const runs = (id: string) => !readFileSync(`${threads}/${id}/stat`, "utf8").includes(") T ");
    while (readdirSync(threads).some(runs)) await sleep(1);
  }

  resume(): void {
    this.#process?.kill("SIGCONT");
  }

  async kill(): Promise<void> {
    if (this.#process?.kill("SIGKILL")) await once(this.#process, "exit");
  }

  /** Runs a command in its directory, with its address in $FIRMLOG_SERVER. */
  run(command: string, words: string[], variables: Record<string, string> = {}) {
    const env = { ...process.env, FIRMLOG_SERVER: this.address, ...variables };
    const options = { cwd: this.directory, env, encoding: "utf8", timeout: 120_000 } as const;
    return spawnSync(command, words, options);
  }
}
