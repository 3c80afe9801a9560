// The box in which a prompt is written, with its images.

import { imageUrl, putImage } from "../channel.js";
import { problem } from "../format.js";
import { t } from "../language.js";
import { draftOf, draftsChanged, edit } from "../state/drafts.js";
import { html, useLayoutEffect, useRef, useState } from "../ui.js";
import { Icon, IconButton } from "../widgets/icon.js";
import { useCommandMenu } from "./commands.js";

const IMAGE_TYPES = "image/png,image/jpeg,image/gif,image/webp";
const hasKeyboard = () => !matchMedia("(pointer: coarse)").matches;

/** Not on a touch screen, where that would cover half of it with a keyboard. */
export function focusEditor() {
  if (hasKeyboard()) document.querySelector(".editor textarea")?.focus();
}

const Thumbnail = ({ id, onRemove }) => html`
  <li>
    <img src=${imageUrl(id)} alt=${t("Attached image")} />
    <${IconButton} icon="close" label=${t("Remove the image")} onClick=${onRemove} />
  </li>`;

/**
 * `onSend(isQueued)` sends the draft. With `isSteering`, that joins the running turn unless it is
 * queued. `onStop` is given while there is something to stop. The children are the pickers.
 */
export function Editor(props) {
  const { draftKey, placeholder, loadCommands, isSteering, onSend, onStop, children } = props;
  draftsChanged.use();
  const [box, chooser] = [useRef(), useRef()];
  const [tasks, setTasks] = useState({ sending: 0, uploading: 0 });
  const [error, setError] = useState(null);
  const { text, images } = draftOf(draftKey);
  const setText = (text) => edit(draftKey, { text });
  const commands = useCommandMenu(text, loadCommands, setText);
  const hasContent = Boolean(text.trim() || images.length);
  const maySend = hasContent && !tasks.sending && !tasks.uploading;

  useLayoutEffect(() => {
    setError(null);
    if (!document.activeElement.closest(".sessions")) focusEditor();
  }, [draftKey]);
  useLayoutEffect(() => {
    box.current.style.height = "auto";
    box.current.style.height = `${box.current.scrollHeight}px`;
  }, [text]);

  const attempt = async (name, work) => {
    const count = (step) => setTasks((now) => ({ ...now, [name]: now[name] + step }));
    setError(null);
    count(1);
    await work().catch(setError);
    count(-1);
  };
  const send = (isQueued) => {
    if (maySend) attempt("sending", () => onSend(isQueued));
    focusEditor();
  };
  const attach = (files) =>
    attempt("uploading", async () => {
      for (const file of [...files]) {
        const id = await putImage(file);
        edit(draftKey, { images: [...new Set([...draftOf(draftKey).images, id])] });
      }
    });
  const onFiles = (event) => {
    const { files, types } = event.clipboardData ?? event.dataTransfer;
    // A spreadsheet offers its cells as text and as a picture.
    if (!files.length || types.includes("text/plain")) return;
    event.preventDefault();
    attach(files);
  };
  const onChosen = ({ target }) => {
    attach(target.files);
    target.value = "";
  };
  const onKeyDown = (event) => {
    // Enter also picks an input method's candidate, for which Safari sets only the key code.
    if (event.isComposing || event.keyCode === 229) return;
    if (!commands.takeKey(event)) {
      if (event.key !== "Enter" || event.shiftKey || !hasKeyboard()) return;
      send(event.altKey);
    }
    event.preventDefault();
  };
  const remove = (id) => edit(draftKey, { images: images.filter((other) => other !== id) });
  const sendLabel = isSteering ? t("Steer") : t("Send");

  return html`
    <div class="editor" onDrop=${onFiles} onDragOver=${(event) => event.preventDefault()}>
      ${commands.menu}
      ${error && html`<p class="callout bad" role="alert">${problem(error)}</p>`}
      <ul class="thumbnails">
        ${images.map(
          (id) => html`<${Thumbnail} key=${id} id=${id} onRemove=${() => remove(id)} />`,
        )}
      </ul>
      <textarea ref=${box} rows="1" value=${text} readonly=${tasks.sending > 0}
        aria-label=${t("Prompt")} placeholder=${placeholder} ...${commands.attributes}
        onInput=${({ target }) => setText(target.value)} onKeyDown=${onKeyDown}
        onPaste=${onFiles} />
      <div class="toolbar">
        <div class="pickers">${children}</div>
        <input ref=${chooser} type="file" accept=${IMAGE_TYPES} multiple hidden
          onChange=${onChosen} />
        <${IconButton} icon="image" label=${t("Attach an image")}
          onClick=${() => chooser.current.click()} />
        ${
          isSteering &&
          hasContent &&
          html`<button disabled=${!maySend} title="Alt+Enter" onClick=${() => send(true)}>
          ${t("Queue")}
        </button>`
        }
        ${
          onStop &&
          html`<button class="square" aria-label=${t("Stop")} title=${t("Stop")} onClick=${onStop}>
          <${Icon} name="stop" />
        </button>`
        }
        <button class="primary square" aria-label=${sendLabel} title=${sendLabel}
          disabled=${!maySend} onClick=${() => send(false)}>
          ${
            tasks.sending || tasks.uploading
              ? html`<span class="spinner" />`
              : html`<${Icon} name="up" />`
          }
        </button>
      </div>
    </div>`;
}
