// What the picker and the settings in dsh's page call. dsh checks who is calling.

import { OWN_LOOP } from "./settings.js";

const ENGINE_ID = /^[A-Za-z0-9][\w.-]{0,63}$/;

export function servePage(ctx, { router, settings, drivers }) {
  const state = ({ sessionId }) => {
    const driver = drivers.get(sessionId);
    const { engine, record } = driver?.binding ?? {};
    const session = driver && { engine, canPick: driver.canPick, fallback: record.routeNotice };
    return { settings: settings.get(), session };
  };
  const actions = {
    state,
    async engines() {
      try {
        await router.start();
        const { engines } = await router.call("GET", "/v1/engines");
        return { engines: engines.filter(({ id }) => id !== OWN_LOOP).map(choiceOf) };
      } catch (error) {
        return { engines: [], problem: error.message };
      }
    },
    pick(request) {
      const driver = drivers.get(request.sessionId);
      if (!driver) throw new Error("The session is not open.");
      driver.pick(checked(request.engine));
      return state(request);
    },
    save({ engine, showInComposer }) {
      if (engine !== undefined) settings.update({ engine: checked(engine) });
      if (typeof showInComposer === "boolean") settings.update({ showInComposer });
      for (const driver of drivers.values()) if (driver.canPick) driver.loadCommands();
      return state({});
    },
  };
  for (const [name, action] of Object.entries(actions)) {
    const fetch = async (request) => {
      try {
        return Response.json(await action(await request.json()));
      } catch (error) {
        return Response.json({ message: error.message }, { status: 400 });
      }
    };
    const path = `/api/omniloop.${name}`;
    ctx.connection.fetch.register({ path, methods: ["POST"], requestBody: "buffered", fetch });
  }
}

const choiceOf = ({ id, available, description }) => ({
  id,
  name: description?.displayName || id,
  available,
});

function checked(engine) {
  if (typeof engine === "string" && ENGINE_ID.test(engine)) return engine;
  throw new Error("That is not the id of an engine.");
}
