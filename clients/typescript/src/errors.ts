import type { TurnResult } from "./turn.js";

/** A call was refused, or did not get through. docs/api.md lists the reasons. */
export class CallError extends Error {
  override name = "CallError";
  /** Such as "SESSION_NOT_FOUND". After "UNREACHABLE", the call may have taken effect. */
  readonly reason: string;

  constructor(reason: string, message: string, options?: ErrorOptions) {
    super(message, options);
    this.reason = reason;
  }
}

/** A turn ended without completing. */
export class TurnFailedError extends Error {
  override name = "TurnFailedError";
  readonly result: TurnResult;

  constructor(result: TurnResult) {
    const { failure, reason } = result.ended;
    super(failure ? `${failure.code}: ${failure.message}` : `The turn ended with ${reason}.`);
    this.result = result;
  }
}

export const hasReason = (error: unknown, reason: string): boolean =>
  error instanceof CallError && error.reason === reason;
