// The driver of stock @grpc/grpc-js. ../stock.py defines the protocol.

const fs = require("node:fs");
const readline = require("node:readline");
const grpc = require("@grpc/grpc-js");

const same = (bytes) => bytes;
let target, credentials, options, stream, responses;
// Compression belongs to a channel here.
let clients = {};

function clientFor(compression) {
  const algorithm = { none: 0, deflate: 1, gzip: 2 }[compression];
  const own = { ...options, "grpc.default_compression_algorithm": algorithm };
  return (clients[compression] ??= new grpc.Client(target, credentials, own));
}

async function report(promise) {
  try {
    const message = await promise;
    if (message === undefined) return 0;
    fs.writeFileSync("out", message);
    return "message";
  } catch (failure) {
    fs.writeFileSync("out", failure.details);
    fs.writeFileSync("details", failure.metadata.get("grpc-status-details-bin")[0] ?? "");
    return failure.code;
  }
}

const commands = {
  connect(address, authority) {
    for (const client of Object.values(clients)) client.close();
    [target, clients] = [address, {}];
    options = {
      "grpc.use_local_subchannel_pool": 1,
      "grpc.keepalive_time_ms": 1500,
      "grpc.keepalive_timeout_ms": 10_000,
    };
    credentials = grpc.credentials.createInsecure();
    if (authority === "none") return;
    credentials = grpc.credentials.createSsl(fs.readFileSync(authority));
    options["grpc.ssl_target_name_override"] = "logs.example";
  },
  call(method, millis, compression) {
    const [request, limit] = [fs.readFileSync("in"), { deadline: Date.now() + Number(millis) }];
    return report(
      new Promise((resolve, reject) => {
        const done = (failure, response) => (failure ? reject(failure) : resolve(response));
        clientFor(compression).makeUnaryRequest(method, same, same, request, limit, done);
      }),
    );
  },
  open(method, millis, compression) {
    const limit = { deadline: Date.now() + Number(millis) };
    stream = clientFor(compression).makeBidiStreamRequest(method, same, same, limit);
    responses = receive(stream);
  },
  send: () => void stream.write(fs.readFileSync("in")),
  finish: () => void stream.end(),
  cancel: () => stream.cancel(),
  next: () => report(responses.next().then(({ value }) => value)),
};

// The stream's own iterator would drop the messages that came before a failure.
function receive(call) {
  let status, wake;
  call.on("error", () => {});
  call.on("readable", () => wake?.());
  call.on("status", (last) => {
    status = last;
    wake?.();
  });
  return (async function* () {
    for (;;) {
      const message = call.read();
      if (message !== null) yield message;
      else if (!status) await new Promise((resolve) => (wake = resolve));
      else if (status.code === grpc.status.OK) return;
      else throw status;
    }
  })();
}

async function main() {
  for await (const line of readline.createInterface({ input: process.stdin })) {
    const [command, ...words] = line.split(" ");
    console.log(String((await commands[command](...words)) ?? "done"));
  }
}

main();
