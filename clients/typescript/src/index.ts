export { Omniloop, type SessionOptions } from "./client.js";
export { CallError, TurnFailedError } from "./errors.js";
export type { Deciders } from "./responder.js";
export type * as v1 from "./schema.js";
export { type Image, type PromptOptions, Session } from "./session.js";
export { type Schema, type Tool, type Tools, tool } from "./tools.js";
export type { ClientOptions, RequestOf, ResponseOf } from "./transport.js";
export { type ReadOptions, Turn, type TurnResult, textOf } from "./turn.js";
