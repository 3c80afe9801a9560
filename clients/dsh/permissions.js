// Maps dsh's sandbox mode, approval policy and plan mode to the router's. None becomes wider.

const SANDBOXES = ["read-only", "workspace-write", "danger-full-access"];

/** In mid-turn, `/plan` logs nothing but its own end. */
export const PERMISSION_EVENTS = ["sandbox/mode", "approval/policy", "plan/mode", "command/done"];

/** Returns the fields of a session that say what it may do. What is unknown counts as the least. */
export function permissionsOf(agent, canAsk = false) {
  const { ctx, session } = agent;
  const mode = ctx.get("sandboxPolicy")?.resolve({ session }).mode;
  const sandbox = SANDBOXES.includes(mode) ? mode : SANDBOXES[0];
  const asks = canAsk && ctx.get("approval")?.effectivePolicy(session) === "ask";
  const plan = planModeOf(agent)?.get(agent);
  return {
    permissions: {
      sandbox: enumName(sandbox),
      approvals: asks ? "APPROVAL_POLICY_ASK" : "APPROVAL_POLICY_NEVER",
    },
    planning: plan?.pending ?? plan?.active ?? false,
  };
}

/** Adds the limits on the network and on credentials from which every front end starts. */
export function withSafeLimits({ permissions, ...fields }, engine) {
  const hasSandbox = permissions.sandbox !== enumName(SANDBOXES.at(-1));
  const { network, hideCredentials } = (hasSandbox && engine?.safePermissions) || {};
  return { ...fields, permissions: { ...permissions, network, hideCredentials } };
}

/** Tells whether `now` forbids writing that `before` allowed. */
export const isNarrower = (now, before) => width(now) < width(before);

/** In dsh's page, each preset of agents has a plan mode of its own. */
export const planModeOf = (agent) =>
  agent.ctx.get("agentPresets")?.serviceFor(agent, "planMode") ?? agent.ctx.get("planMode");

const enumName = (sandbox) => `SANDBOX_MODE_${sandbox.toUpperCase().replaceAll("-", "_")}`;

const width = ({ permissions, planning }) =>
  planning ? 0 : SANDBOXES.map(enumName).indexOf(permissions.sandbox);
