// The picker in dsh's composer, and "Settings → Loop engine". dsh loads this one file in its page.

window.__ModuleLoader__.load({
  id: "omniloop-dsh",
  factory: (require) => {
    const { createElement: h, useEffect, useState } = require("react");

    const OWN_LOOP = "in-process";
    const WORDS = {
      en: {
        title: "Loop engine",
        own: "dsh's own loop",
        missing: "not ready",
        fixed: "A session keeps the engine that has made its history.",
        default: "Engine for new sessions",
        show: "Show the picker in the composer",
        about: "A change holds at once. Sessions that have begun keep their engine.",
      },
      zh: {
        title: "循环引擎",
        own: "dsh 自带循环",
        missing: "未就绪",
        fixed: "会话始终使用产生其历史的引擎。",
        default: "新会话的引擎",
        show: "在输入框中显示引擎选择器",
        about: "更改立即生效。已开始的会话保留原有引擎。",
      },
    };
    const SELECT = {
      font: "inherit",
      fontSize: 13,
      color: "inherit",
      background: "transparent",
      border: "1px solid color-mix(in srgb, currentColor 20%, transparent)",
      borderRadius: 8,
      padding: "3px 6px",
      maxWidth: "min(14em, 35vw)",
    };
    const OPTION = { color: "CanvasText", background: "Canvas" };
    const ROW = { display: "flex", justifyContent: "space-between", gap: 16, margin: "16px 0" };

    const changes = new EventTarget();

    async function call(action, fields = {}) {
      const response = await fetch(`api/omniloop.${action}`, {
        method: "POST",
        headers: { "Content-Type": "application/json" },
        body: JSON.stringify(fields),
      });
      const answer = await response.json();
      if (!response.ok) throw new Error(answer.message);
      return answer;
    }

    /** `phase` is whatever changes when the session's state may have. */
    function usePlugin(sessionId, phase) {
      const [state, setState] = useState();
      const [listed, setListed] = useState({ engines: [] });
      const [problem, setProblem] = useState();
      useEffect(() => {
        let [isCurrent, timer] = [true, undefined];
        const load = async () => {
          const found = await call("state", { sessionId, phase }).catch(() => undefined);
          if (!isCurrent) return;
          if (found) setState({ ...found, sessionId });
          // dsh shows a session before it has opened its agent.
          if (!found || (sessionId && !found.session)) timer = setTimeout(load, 1000);
        };
        load();
        changes.addEventListener("change", load);
        return () => {
          isCurrent = false;
          clearTimeout(timer);
          changes.removeEventListener("change", load);
        };
      }, [sessionId, phase]);
      const list = () => call("engines").then(setListed, ({ message }) => setProblem(message));
      const change = (action, fields) =>
        call(action, { sessionId, ...fields })
          .then(
            () => setProblem(),
            ({ message }) => setProblem(message),
          )
          .finally(() => changes.dispatchEvent(new Event("change")));
      const current = state?.sessionId === sessionId ? state : undefined;
      return {
        ...current,
        engines: listed.engines,
        problem: problem ?? listed.problem,
        list,
        change,
      };
    }

    function EngineSelect({ t, plugin, value, onPick, ...attributes }) {
      useEffect(() => void plugin.list(), []);
      const choices = [{ id: OWN_LOOP, name: t("own"), available: true }, ...plugin.engines];
      if (!choices.some(({ id }) => id === value)) {
        choices.push({ id: value, name: value, available: true });
      }
      const onChange = (event) => onPick(event.target.value);
      return h(
        "select",
        { style: SELECT, value, onChange, onFocus: plugin.list, ...attributes },
        choices.map(({ id, name, available }) => {
          const label = available ? name : `${name} (${t("missing")})`;
          return h("option", { key: id, value: id, style: OPTION }, label);
        }),
      );
    }

    function Picker({ t, sessionId, useSession }) {
      const isRunning = useSession((session) => session.running);
      const plugin = usePlugin(sessionId, isRunning);
      const { settings, session, problem } = plugin;
      if (!(session && settings.showInComposer)) return null;
      return h(EngineSelect, {
        t,
        plugin,
        value: session.engine,
        onPick: (engine) => plugin.change("pick", { engine }),
        disabled: !session.canPick,
        title: session.canPick ? (problem ?? t("title")) : t("fixed"),
        "aria-label": t("title"),
      });
    }

    /** dsh folds a finished turn away, with the notice that it holds. */
    function Fallback({ sessionId, useSession }) {
      const isRunning = useSession((session) => session.running);
      const words = usePlugin(sessionId, isRunning).session?.fallback;
      const style = { margin: "0 16px 6px", fontSize: 12, textAlign: "center" };
      return words ? h("p", { role: "note", style }, words) : null;
    }

    function Section({ t }) {
      const plugin = usePlugin();
      const { settings, problem } = plugin;
      if (!settings) return null;
      const onPick = (engine) => plugin.change("save", { engine });
      const onChange = (event) => plugin.change("save", { showInComposer: event.target.checked });
      const box = h("input", { type: "checkbox", checked: settings.showInComposer, onChange });
      const select = h(EngineSelect, { t, plugin, value: settings.engine, onPick });
      return h(
        "section",
        { style: { fontSize: 14 } },
        h("h2", { style: { fontSize: 16, margin: 0 } }, t("title")),
        h("p", { style: { opacity: 0.7 } }, t("about")),
        h("label", { style: ROW }, t("default"), select),
        h("label", { style: ROW }, t("show"), box),
        problem && h("p", { role: "alert" }, problem),
      );
    }

    function apply(ctx) {
      const locale = "omniloop";
      ctx.effect(() => ctx.locale.register(locale, WORDS));
      const t = ctx.locale.bind(locale);
      const fill = (name, more, component) =>
        ctx.slots.inject(name, () =>
          ctx.slots.register({ name, id: "loop-engine", order: 15, locale, ...more }, component),
        );
      fill("conversation.input.left", {}, Picker);
      fill("conversation.input.dock", {}, Fallback);
      fill("settings.section", { label: () => t("title") }, Section);
    }

    return { inject: ["slots", "locale"], apply };
  },
});
