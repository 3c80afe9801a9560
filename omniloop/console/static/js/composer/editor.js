// The box in which a prompt is written, with its images and its comments on a diff.

import { imageUrl, putImage } from "../api.js";
import { problem } from "../format.js";
import { t } from "../language.js";
import { draftOf, edit, isEmpty, useDraft } from "../state/drafts.js";
import { useRefusal } from "../state/outbox.js";
import { html, useElement, useLayoutEffect, useState } from "../ui.js";
import { Icon, IconButton } from "../widgets/icon.js";
import { useCompletions } from "./completions.js";

const IMAGE_TYPES = "image/png,image/jpeg,image/gif,image/webp";
const hasKeyboard = () => !matchMedia("(pointer: coarse)").matches;

/** Not on a touch screen, where that would cover half of it with a keyboard. */
export function focusEditor() {
  if (hasKeyboard()) document.getElementById("prompt")?.focus();
}

/** @param {{ draftKey: string }} props */
function Attached({ draftKey }) {
  const { images, comments } = useDraft(draftKey);
  return html`
    <ul class="thumbnails">
      ${images.map(
        (id, index) => html`
          <li key=${id}>
            <img src=${imageUrl(id)} alt=${t("Attached image")} />
            <${IconButton}
              icon="close"
              label=${t("Remove the image")}
              onClick=${() => edit(draftKey, { images: images.toSpliced(index, 1) })}
            />
          </li>
        `,
      )}
    </ul>
    <ul class="comments">
      ${comments.map(
        ({ path, line, text }, index) => html`
          <li>
            <code>${path}:${line}</code>
            <span class="clipped">${text}</span>
            <${IconButton}
              icon="close"
              label=${t("Remove the comment")}
              onClick=${() => edit(draftKey, { comments: comments.toSpliced(index, 1) })}
            />
          </li>
        `,
      )}
    </ul>
  `;
}

/**
 * Adds each file that is an image, and says what is wrong with the others.
 * @param {string} draftKey
 * @param {File[]} files
 */
async function attachAll(draftKey, files) {
  const problems = [];
  for (const file of files) {
    try {
      const id = await putImage(file);
      edit(draftKey, { images: [...new Set([...draftOf(draftKey).images, id])] });
    } catch (error) {
      problems.push(`${file.name}: ${problem(/** @type {Error} */ (error))}`);
    }
  }
  return problems.join("\n");
}

/**
 * @param {object} props
 * @param {string} props.draftKey
 * @param {string} props.placeholder
 * @param {import("./completions.js").Sources} props.sources
 * @param {boolean} [props.isSteering] A prompt joins the running turn, unless it is queued.
 * @param {(content: Content, isQueued: boolean) => void} props.onSend It empties the draft, or
 *   throws.
 * @param {(() => void) | false} props.onStop It is given while there is something to stop.
 * @param {Children} props.children The pickers.
 */
export function Editor({ draftKey, placeholder, sources, isSteering, onSend, onStop, children }) {
  const [box, chooser] = [useElement("textarea"), useElement("input")];
  const draft = useDraft(draftKey);
  const [refusal, setRefusal] = useRefusal(draftKey);
  const [caret, setCaret] = useState(0);
  const [uploads, setUploads] = useState(0);
  /** An Enter that waits for an upload or for the menu. More typing takes it back. */
  const [held, hold] = useState(/** @type {{ isQueued: boolean } | null} */ (null));
  const noteText = () => {
    edit(draftKey, { text: box.current.value });
    setCaret(box.current.selectionEnd);
    hold(null);
  };
  const completions = useCompletions(draft.text, caret, sources, (start, end, text) => {
    box.current.setRangeText(text, start, end, "end");
    noteText();
  });
  const mustWait = uploads > 0 || completions.isLoading;

  const send = (/** @type {boolean} */ isQueued) => {
    const content = draftOf(draftKey);
    if (isEmpty(content)) return;
    try {
      setRefusal(null);
      onSend(content, isQueued);
      box.current.value = ""; // The next key may come before the next drawing.
    } catch (error) {
      setRefusal(problem(/** @type {Error} */ (error)));
    }
  };
  const enter = (/** @type {boolean} */ isQueued) => {
    hold(mustWait ? { isQueued } : null);
    if (!mustWait && !completions.takeKey({ key: "Enter" })) send(isQueued);
  };
  useLayoutEffect(() => {
    if (held && !mustWait) enter(held.isQueued);
  });
  useLayoutEffect(() => {
    hold(null);
    if (!document.activeElement?.closest(".sidebar .sessions")) focusEditor();
  }, [draftKey]);
  useLayoutEffect(() => {
    const fit = () => {
      box.current.style.height = "auto";
      box.current.style.height = `${box.current.scrollHeight}px`;
    };
    fit();
    addEventListener("resize", fit);
    return () => removeEventListener("resize", fit);
  }, [draft.text, placeholder]);

  const attach = async (/** @type {FileList | null | undefined} */ files) => {
    if (!files?.length) return;
    setUploads((count) => count + 1);
    const problems = await attachAll(draftKey, [...files]);
    setRefusal(problems || null);
    if (problems) hold(null);
    setUploads((count) => count - 1);
  };
  const onDrop = (/** @type {DragEvent} */ event) => {
    if (event.dataTransfer?.files.length) event.preventDefault();
    attach(event.dataTransfer?.files);
  };
  const onChosen = () => {
    attach(chooser.current.files);
    chooser.current.value = "";
  };
  const onKeyDown = (/** @type {KeyboardEvent} */ event) => {
    // Enter also picks an input method's candidate, for which Safari sets only the key code.
    if (event.isComposing || event.keyCode === 229) return;
    if (event.key === "Enter" && !event.shiftKey && hasKeyboard()) enter(event.altKey);
    else if (event.key === "Enter" || !completions.takeKey(event)) return;
    event.preventDefault();
  };
  const press = (/** @type {boolean} */ isQueued) => {
    enter(isQueued);
    focusEditor();
  };
  const sendLabel = isSteering ? t("Steer") : t("Send");

  return html`
    <div class="editor" onDrop=${onDrop} onDragOver=${(event) => event.preventDefault()}>
      ${completions.menu}
      ${
        refusal &&
        html`
          <div class="callout bad closable" role="alert">
            <p>${refusal}</p>
            <${IconButton} icon="close" label=${t("Close")} onClick=${() => setRefusal(null)} />
          </div>
        `
      }
      <${Attached} draftKey=${draftKey} />
      <textarea
        id="prompt"
        ref=${box}
        rows="1"
        value=${draft.text}
        aria-label=${t("Prompt")}
        placeholder=${placeholder}
        ...${completions.attributes}
        onInput=${noteText}
        onKeyDown=${onKeyDown}
        onKeyUp=${() => setCaret(box.current.selectionEnd)}
        onClick=${() => setCaret(box.current.selectionEnd)}
        onPaste=${(event) => attach(event.clipboardData?.files)}
      />
      <div class="toolbar">
        <div class="pickers">${children}</div>
        <div class="buttons">
          <input
            ref=${chooser}
            type="file"
            accept=${IMAGE_TYPES}
            multiple
            hidden
            onChange=${onChosen}
          />
          <${IconButton}
            icon="image"
            label=${t("Attach an image")}
            onClick=${() => chooser.current.click()}
          />
          ${
            isSteering &&
            !isEmpty(draft) &&
            html`<button title="Alt+Enter" onClick=${() => press(true)}>${t("Queue")}</button>`
          }
          ${
            onStop &&
            html`
              <button
                class="square"
                aria-label=${t("Stop")}
                title=${t("Stop")}
                onClick=${() => [onStop(), focusEditor()]}
              >
                <${Icon} name="stop" />
              </button>
            `
          }
          <button
            class="primary square"
            aria-label=${sendLabel}
            title=${sendLabel}
            disabled=${isEmpty(draft)}
            onClick=${() => press(false)}
          >
            ${held || uploads ? html`<span class="spinner" />` : html`<${Icon} name="up" />`}
          </button>
        </div>
      </div>
    </div>
  `;
}
