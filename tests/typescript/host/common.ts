import { Omniloop } from "omniloop";

/** What the Python test gives. */
export const given: { engine: string; model: string; cwd: string; phrase: string } = JSON.parse(
  process.argv[2],
);
export const place = { engine: given.engine, model: given.model, cwd: given.cwd };
export const asking = { ...place, permissions: { approvals: "APPROVAL_POLICY_ASK" } } as const;
export const omniloop = new Omniloop({ onOutage: () => console.log("outage") });
