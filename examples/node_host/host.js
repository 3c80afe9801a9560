// A host that needs nothing of omniloop but its .proto files. It gives the agent one tool.
//
//     npm install
//     OMNILOOP_TOKEN=$(omniloop token) node host.js ENGINE ROUTE/MODEL "What time is it?"

const { join } = require("node:path");
const { promisify } = require("node:util");
const grpc = require("@grpc/grpc-js");
const { loadSync } = require("@grpc/proto-loader");

const includeDirs = [join(__dirname, "../../protos")];
const protos = loadSync("omniloop/v1/router.proto", { includeDirs, enums: String });
const { RouterService } = grpc.loadPackageDefinition(protos).omniloop.v1;
const address = process.env.OMNILOOP_ADDRESS ?? "127.0.0.1:7420";
const router = new RouterService(address, grpc.credentials.createInsecure());
const metadata = new grpc.Metadata();
metadata.set("authorization", `Bearer ${process.env.OMNILOOP_TOKEN}`);

const call = (method, request) => promisify(router[method]).call(router, request, metadata);
// A terminal would act on the control characters in a model's text.
const printable = (text) => text.replace(/[^\P{Cc}\n\t]/gu, "");

async function main(engine, model, text) {
  const tools = [{ name: "clock", description: "Tells the date and the time." }];
  const { session } = await call("createSession", { engine, model, cwd: process.cwd(), tools });
  const sessionId = session.id;
  for await (const { events = [] } of router.prompt({ sessionId, content: [{ text }] }, metadata)) {
    for (const { chunk, interactionRequested: asked, turnEnded } of events) {
      if (chunk?.textDelta) process.stdout.write(printable(chunk.textDelta));
      if (asked?.hostToolCall) {
        const response = { toolResult: { text: new Date().toISOString() } };
        await call("respond", { sessionId, interactionId: asked.id, response });
      }
      if (turnEnded && turnEnded.reason !== "TURN_END_REASON_COMPLETED") {
        throw new Error(turnEnded.failure?.message ?? turnEnded.reason);
      }
    }
  }
  console.log();
}

main(...process.argv.slice(2))
  .catch((error) => {
    console.error(printable(error.message));
    process.exitCode = 1;
  })
  .finally(() => router.close());
