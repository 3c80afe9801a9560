// Pi's events repeat themselves. An image comes six times, and `agent_end` holds the whole run, so
// a long turn would pass any limit on a line. This leaves out what the translator never reads.

const typeOnly = ({ type }) => ({ type });
const roleOnly = (event) => ({ ...event, message: { role: event.message.role } });

const TRIMS = {
  agent_end: typeOnly,
  turn_end: typeOnly,
  entry_appended: typeOnly,
  queue_update: typeOnly,
  tool_execution_start: typeOnly,
  message_start: roleOnly,
  message_update: roleOnly,
  message_end: (event) =>
    ["assistant", "custom"].includes(event.message.role) ? event : roleOnly(event),
  tool_execution_update: (event) => ({ ...event, args: undefined }),
  tool_execution_end: (event) => ({
    ...event,
    result: { ...event.result, structuredContent: undefined },
  }),
};

/** Pi's RPC mode is the first to subscribe. Any later subscriber gets events whole. */
export function trimEvents({ AgentSession: { prototype } }) {
  const { subscribe } = prototype;
  prototype.subscribe = function (listener) {
    prototype.subscribe = subscribe;
    return this.subscribe((event) => listener(TRIMS[event.type]?.(event) ?? event));
  };
}
