import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { Daemon, PACKAGE } from "./daemon";

const BOTH_WAYS = `
import assert from "node:assert/strict";
import * as imported from "firmlog";
import required from "./required.cjs";

for (const name of ["connect", "Client", "FirmlogError", "Log", "NotDone", "Writer"] as const) {
  assert.equal(typeof imported[name], "function");
  assert.equal(imported[name], required[name]);
}
const client: imported.Client = await required.connect();
await assert.rejects(client.log("none").append("x"), imported.FirmlogError);
const { nextLsn } = await client.log("sizes").describe();
// @ts-expect-error An LSN is not a number, nor untyped.
const count: number = nextLsn - 1n;
console.log(count);
assert.equal((await client.log("parcels").describe()).nextLsn, 1003n);
`;

test("the tarball works outside the checkout, and runs the README", async (context) => {
  const daemon = await Daemon.start(context);
  const succeed = (command: string, ...words: string[]) => {
    const { status, stdout, stderr } = daemon.run(command, words);
    assert.equal(status, 0, stdout + stderr);
    return stdout;
  };
  const write = (name: string, text: string) => writeFileSync(join(daemon.directory, name), text);

  // It is compiled already, and other tests are using that.
  const tarball = succeed("npm", "pack", "--silent", "--ignore-scripts", PACKAGE).trim();
  write("package.json", "{}");
  succeed("npm", "install", "--prefer-offline", "--no-audit", "--ignore-scripts", `./${tarball}`);

  const blocks = readFileSync(join(PACKAGE, "README.md"), "utf8").matchAll(/^```ts\n(.*?)^```/gms);
  write("readme.mts", Array.from(blocks, ([, code]) => code).join(""));
  write("required.cts", 'import firmlog = require("firmlog");\nexport = firmlog;\n');
  write("both.mts", BOTH_WAYS);
  // Node's types are the user's to bring.
  const flags =
    `--strict --skipDefaultLibCheck --module node16 --target es2022 --lib es2022 --types node`.split(
      " ",
    );
  const tsc = join(PACKAGE, "node_modules/.bin/tsc");
  const types = join(PACKAGE, "node_modules/@types");
  succeed(tsc, ...flags, "--typeRoots", types, "readme.mts", "both.mts");

  assert.equal(succeed(process.execPath, "readme.mjs"), "1n\n1n hello\n");
  assert.equal(succeed(process.execPath, "both.mjs"), "1002n\n");
});
