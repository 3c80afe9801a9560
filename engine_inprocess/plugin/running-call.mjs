import { AsyncLocalStorage } from "node:async_hooks";

/** This holds the tool call on whose behalf the current code runs. */
export const runningCall = new AsyncLocalStorage();
