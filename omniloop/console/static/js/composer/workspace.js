// The folder that a new session works in, and whether it gets a worktree of it.

import { call, setting } from "../api.js";
import { problem } from "../format.js";
import { t } from "../language.js";
import { can } from "../state/catalogue.js";
import { absoluteFolder } from "../state/choices.js";
import { currentSessions, folderOf } from "../state/sessions.js";
import { all, html, moveFocus, useElement, useId, useLoaded, useState } from "../ui.js";
import { Dialog, Field } from "../widgets/dialog.js";
import { Icon } from "../widgets/icon.js";
import { Menu } from "../widgets/menu.js";

const TYPING_MS = 100;

/** @typedef {{ options: Choices, onChange: OnChange }} Props */

/** @param {Props & { onClose: () => void }} props */
function FolderDialog({ options: { engine, cwd }, onChange, onClose }) {
  const [typed, setTyped] = useState(cwd);
  const list = useElement("ul");
  const read = async () =>
    call("ListFolders", { engine, path: await absoluteFolder({ engine, cwd: typed }) });
  const { value, error } = useLoaded(read, [typed], TYPING_MS);
  const { path = "", names = [], truncated } = value ?? {};
  const open = (/** @type {string} */ folder) => {
    setTyped(folder || "/");
    all(list.current, "button")[0].focus(); // The one that was pressed is about to go.
  };
  return html`
    <${Dialog}
      title=${t("Pick a folder")}
      action=${t("Use this folder")}
      onClose=${onClose}
      onConfirm=${async () => onChange({ cwd: (await read()).path })}
    >
      <${Field}
        label=${t("Folder")}
        value=${typed}
        onInput=${({ target }) => setTyped(target.value)}
      />
      <ul class="folders" ref=${list} onKeyDown=${(event) => moveFocus(event, "button")}>
        <li>
          <button
            type="button"
            class="quiet"
            onClick=${() => open((path || typed).replace(/\/?[^/]*$/, ""))}
          >
            <${Icon} name="up" />
            ${t("Up one folder")}
          </button>
        </li>
        ${names.map(
          (name) => html`
            <li key="${path}/${name}">
              <button
                type="button"
                class="quiet"
                tabindex="-1"
                onClick=${() => open(`${path.replace(/\/$/, "")}/${name}`)}
              >
                <${Icon} name="folder" />
                <span class="clipped">${name}</span>
              </button>
            </li>
          `,
        )}
      </ul>
      ${
        truncated && html`<p class="faint">${t("It has more folders. Type the name of yours.")}</p>`
      }
      ${error && html`<p class="faint">${problem(error)}</p>`}
    <//>
  `;
}

/** @param {Props & { needsWorktree?: boolean }} props */
export function WorkspacePicker({ options, onChange, needsWorktree }) {
  const [id, [isBrowsing, setBrowsing]] = [useId(), useState(false)];
  const recent = new Set(currentSessions().map(folderOf));
  const places = [
    { value: "", label: t("In the folder itself"), note: t("Its edits are your files at once") },
    {
      value: "uncommitted",
      label: t("In a worktree"),
      note: t("A copy with your uncommitted work. You apply its change"),
    },
    {
      value: "commit",
      label: t("In a clean worktree"),
      note: t("A copy of the last commit. You apply its change"),
    },
  ].slice(needsWorktree ? 1 : 0);
  const group = {
    title: t("Where it works"),
    value: options.worktree,
    choices: places,
    onPick: (/** @type {Choices["worktree"]} */ worktree) => onChange({ worktree }),
  };
  const mayBrowse = can(options.engine, "files") && !setting.isDemo;
  return html`
    <div class="workspace">
      <label>
        <${Icon} name="folder" />
        <span>${t("Workspace")}</span>
        <input
          value=${options.cwd}
          list=${id}
          spellcheck=${false}
          readonly=${setting.isDemo}
          onInput=${({ target }) => onChange({ cwd: target.value })}
        />
      </label>
      <datalist id=${id}>${[...recent].map((cwd) => html`<option value=${cwd} />`)}</datalist>
      ${
        mayBrowse &&
        html`<button class="chip" onClick=${() => setBrowsing(true)}>${t("Browse…")}</button>`
      }
      ${
        can(options.engine, "workspace") &&
        html`
          <${Menu} label=${group.title} groups=${[group]}>
            <${Icon} name="fork" />
            ${places.find(({ value }) => value === options.worktree)?.label}
          <//>
        `
      }
      ${
        isBrowsing &&
        html`
          <${FolderDialog}
            options=${options}
            onChange=${onChange}
            onClose=${() => setBrowsing(false)}
          />
        `
      }
    </div>
  `;
}
