// Going on with a session on another engine.

import { call } from "../channel.js";
import { EnginePicker, ModelPicker } from "../composer/pickers.js";
import { t } from "../language.js";
import { can, catalogue, modelFor } from "../state/catalogue.js";
import { go } from "../state/page.js";
import { remember } from "../state/sessions.js";
import { html, useState } from "../ui.js";
import { Dialog } from "../widgets/dialog.js";

/** With `isStateLost`, the session's own engine will do. Otherwise another comes first. */
export function HandOffDialog({ session, isStateLost, onClose }) {
  const mayPick = catalogue.settings.show_engine_picker;
  const isOther = ({ id, available }) => available && id !== session.engine && can(id, "hand-off");
  const other = mayPick && !isStateLost && catalogue.engines.find(isOther)?.id;
  const [picked, setPicked] = useState({ engine: other || session.engine, model: session.model });
  const [nonce] = useState(() => crypto.randomUUID());
  const options = { engine: picked.engine, model: modelFor(picked.engine, picked.model) };
  const change = (changes) => setPicked({ ...picked, ...changes });
  const handOff = async () => {
    const request_id = `${nonce} ${options.engine} ${options.model}`;
    const made = await call("hand_off_session", { session_id: session.id, ...options, request_id });
    go("session", remember(made).id);
  };
  return html`
    <${Dialog} title=${t("Hand off this session")} action=${t("Hand off")} onConfirm=${handOff}
      onClose=${onClose}>
      <p>${t("A new session goes on from this conversation. This one stays as it is.")}</p>
      <div class="pickers">
        ${mayPick && html`<${EnginePicker} options=${options} onChange=${change} />`}
        <${ModelPicker} options=${options} onChange=${change} />
      </div>
    <//>`;
}
