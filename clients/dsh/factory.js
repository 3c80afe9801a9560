// Holds dsh's one slot for an agent factory. It is dsh's own loop, and gives each agent a driver
// that runs the turns of every other engine.

import { AgentLoop } from "@deepseek-ai/dsh-agent-loop";
import { resolveDshHome } from "@deepseek-ai/dsh-home-paths";
import { launchEnvironmentOf } from "@deepseek-ai/dsh-launch-environment";
import { Driver } from "./driver.js";
import { servePage } from "./page-api.js";
import { Router } from "./router.js";
import { Settings } from "./settings.js";
import { Wakeups } from "./wakeups.js";

export class RoutingFactory extends AgentLoop {
  constructor(ctx, config) {
    // What the user has set for dsh's own loop is in the row that this one stands in for.
    const ownRow = [...ctx.get("loader").entries()].find((row) => row.options.id === "agent-loop");
    super(ctx, ownRow ? AgentLoop.Config(ownRow.options.config ?? {}) : config);
    const home = resolveDshHome();
    const router = new Router(home, startingVariables(ctx));
    const [settings, wakeups] = [new Settings(home), new Wakeups(router)];
    this.plugin = { ctx, home, router, settings, wakeups, drivers: new Map() };
    ctx.effect(() => () => router.close());
    ctx.inject(["connection"], (scope) => servePage(scope, this.plugin));
  }

  /** dsh calls this for each create and each resume, before anything else sees the agent. */
  prepare(...parameters) {
    const prepared = super.prepare(...parameters);
    const driver = new Driver(this.plugin, prepared.agent);
    const publish = async (source) => {
      const handle = await prepared.publish(source);
      driver.open();
      return handle;
    };
    return { ...prepared, publish };
  }
}

/** dsh adds a workspace's .env to its variables, and that must not say where omniloop is. */
function startingVariables(ctx) {
  const layers = launchEnvironmentOf(ctx);
  const pairs = Object.keys(process.env).map((name) => [name, layers.getFrom(name, ["process"])]);
  return Object.fromEntries(pairs.flatMap(([name, found]) => (found ? [[name, found.value]] : [])));
}
