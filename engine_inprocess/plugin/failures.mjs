// dsh guesses why a model call failed from any number in the message, and does not know Bedrock's
// errors or those inside a stream. Its guess decides what is retried, so it is put right here.

const LEADING_STATUS = /^(?:[\w .-]+(?: \(|: ))?([45]\d\d)\b/;
const CONNECTION_FAILED = /^aborted$|\b(ENOTFOUND|EAI_AGAIN|EPIPE|E\w+UNREACH)\b/;
const STATUS_BY_NAME = [
  [/AccessDenied|UnrecognizedClient|authentication_error|invalid_api_key/, 401],
  [/^Throttling error|rate_limit/, 429],
  [/^Validation error|invalid_request/, 400],
  [/^(Internal server error|Service unavailable|Model stream error)/, 500],
  [/overloaded|api_error|server.error|server had an error/i, 500],
];
const SURE_CODES = ["CONTEXT_WINDOW_EXCEEDED", "QUOTA"];

export function withStatus(failure) {
  const { message, code } = failure;
  if (CONNECTION_FAILED.test(message)) return { ...failure, code: "TRANSPORT" };
  const status =
    Number(message.match(LEADING_STATUS)?.[1]) ||
    STATUS_BY_NAME.find(([pattern]) => pattern.test(message))?.[1];
  if (!status || SURE_CODES.includes(code)) return failure;
  return { ...failure, status, code: codeOf(status) };
}

function codeOf(status) {
  if (status >= 500) return "SERVER";
  return { 401: "AUTH", 403: "AUTH", 408: "TIMEOUT", 429: "RATE_LIMIT" }[status] ?? "INVALID_REQUEST";
}
