// Writes notifications. A line past the service's limit would end every session of this process,
// so long texts are cut here. What is kept is more than the service keeps, which marks the cut.

const MAX_CHARACTERS = 6 << 20; // An image, which dsh keeps under 4 MiB, fits whole as base64.
const SHORT = 1000;

export function notify(method, params) {
  const message = { jsonrpc: "2.0", method, params };
  let left = MAX_CHARACTERS;
  const cut = (_, value) => {
    if (typeof value !== "string" || value.length <= SHORT) return value;
    const kept = value.slice(0, Math.max(left, SHORT));
    left -= kept.length;
    return kept;
  };
  const line = JSON.stringify(message);
  process.stdout.write(`${line.length > MAX_CHARACTERS ? JSON.stringify(message, cut) : line}\n`);
}
