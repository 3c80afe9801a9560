// Writes src/routes.ts from the OpenAPI document. `npm run types` runs this.

import { readFileSync, writeFileSync } from "node:fs";

const source = new URL("../../omniloop/gateway/openapi.json", import.meta.url);
const { paths, components } = JSON.parse(readFileSync(source, "utf8"));

const routes = {};
for (const [path, operations] of Object.entries(paths)) {
  for (const [verb, { operationId, requestBody, responses }] of Object.entries(operations)) {
    const request = components.schemas[`${operationId}Request`];
    if (!request) continue; // It is a second route of some RPC.
    routes[operationId] = {
      method: verb.toUpperCase(),
      path,
      hasBody: Boolean(requestBody),
      hasRequestId: "requestId" in request.properties,
      streams: "text/event-stream" in responses[200].content,
    };
  }
}
const text = `export const routes = ${JSON.stringify(routes, null, 2)} as const;\n`;
writeFileSync(new URL("src/routes.ts", import.meta.url), text);
