import { AsyncLocalStorage } from "node:async_hooks";

/** The tool call on whose behalf the current code runs. */
export const runningCall = new AsyncLocalStorage();
