// Maps dsh's sandbox mode, approval policy and plan mode to the router's. None becomes wider.

const SANDBOXES = ["read-only", "workspace-write", "danger-full-access"];

export const PERMISSION_EVENTS = ["sandbox/mode", "approval/policy", "plan/mode"];

/** Returns the fields of a session that say what it may do. What is unknown counts as the least. */
export function permissionsOf(ctx, session, canAsk = false) {
  const mode = ctx.get("sandboxPolicy")?.resolve({ session }).mode;
  const sandbox = SANDBOXES.includes(mode) ? mode : SANDBOXES[0];
  const asks = canAsk && ctx.get("approval")?.effectivePolicy(session) === "ask";
  const plan = session.snapshotEvents().findLast(({ type }) => type === "plan/mode");
  return {
    permissions: {
      sandbox: enumName(sandbox),
      approvals: asks ? "APPROVAL_POLICY_ASK" : "APPROVAL_POLICY_NEVER",
    },
    planning: plan?.data.active === true,
  };
}

/** Tells whether `now` forbids writing that `before` allowed. */
export const isNarrower = (now, before) => width(now) < width(before);

const enumName = (sandbox) => `SANDBOX_MODE_${sandbox.toUpperCase().replaceAll("-", "_")}`;

const width = ({ permissions, planning }) =>
  planning ? 0 : SANDBOXES.map(enumName).indexOf(permissions.sandbox);
