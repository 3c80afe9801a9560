import { AsyncLocalStorage } from "node:async_hooks";

/** This holds the tool call on whose behalf the current code runs. */
export const runningCall = new AsyncLocalStorage();

/** For a call that asks for an approval to write a file, this has that file's real path. */
export const writtenBy = new WeakMap();
