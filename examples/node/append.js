// Uses firmlog with nothing but stock gRPC and the proto file: appends each
// argument to the log "notes", and then prints that log.
//
//   npm ci && node append.js 'hello, world'
//
// The daemon is at $FIRMLOG_SERVER (HOST:PORT or unix:PATH), else 127.0.0.1:7420.

const path = require("node:path");
const { promisify } = require("node:util");
const grpc = require("@grpc/grpc-js");
const protoLoader = require("@grpc/proto-loader");

const definition = protoLoader.loadSync(
  path.join(__dirname, "../../proto/firmlog/v1/firmlog.proto"),
  // LSNs have 64 bits, which a JavaScript number cannot hold.
  { longs: String, enums: String, defaults: true },
);
const { LogService } = grpc.loadPackageDefinition(definition).firmlog.v1;
const client = new LogService(
  process.env.FIRMLOG_SERVER || "127.0.0.1:7420",
  grpc.credentials.createInsecure(),
  // Otherwise $http_proxy would take even a connection to this host.
  { "grpc.enable_http_proxy": 0 },
);

function call(method, request) {
  const options = { deadline: Date.now() + 30_000 };
  return promisify(client[method]).call(client, request, options);
}

// The firmlog.v1.Error of a failed call, if the daemon sent one.
function typedError(failure) {
  const [trailer] = failure.metadata?.get("grpc-status-details-bin") ?? [];
  if (!trailer) return undefined;
  const { details } = definition["firmlog.v1.StatusDetails"].deserialize(trailer);
  return details[0] && definition["firmlog.v1.Error"].deserialize(details[0].value);
}

async function main(texts) {
  const log = "notes";
  try {
    await call("createLog", { log });
  } catch (failure) {
    if (typedError(failure)?.reason !== "REASON_LOG_EXISTS") throw failure;
  }
  if (texts.length > 0) {
    const records = texts.map((text) => ({ body: Buffer.from(text) }));
    const stored = await call("append", { log, records });
    console.log(`durable up to LSN ${stored.lastLsn}`);
  }
  for await (const response of client.read({ log })) {
    for (const record of response.records) console.log(`${record.lsn} ${record.body}`);
  }
}

main(process.argv.slice(2))
  .catch((failure) => {
    console.error(failure.message);
    process.exitCode = 1;
  })
  .finally(() => client.close());
