import { problem } from "../format.js";
import { t } from "../language.js";
import { html, useElement, useLayoutEffect, useState } from "../ui.js";

/**
 * A modal form. It stays open, with the error, if `onConfirm` throws.
 * @param {object} props
 * @param {string} props.title
 * @param {string} props.action
 * @param {string} [props.tone]
 * @param {(fields: Record<string, string>) => unknown} props.onConfirm
 * @param {() => void} props.onClose
 * @param {Children} props.children
 */
export function Dialog({ title, action, tone = "primary", onConfirm, onClose, children }) {
  const dialog = useElement("dialog");
  const [error, setError] = useState(/** @type {Error | null} */ (null));
  const [isBusy, setBusy] = useState(false);
  const close = () => dialog.current?.close();
  const submit = async (/** @type {EventOn<HTMLFormElement>} */ event) => {
    event.preventDefault();
    event.stopPropagation();
    if (isBusy) return;
    const fields = [...new FormData(event.currentTarget)].map(([name, it]) => [
      name,
      `${it}`.trim(),
    ]);
    setBusy(true);
    setError(null);
    await (async () => onConfirm(Object.fromEntries(fields)))().then(close, setError);
    setBusy(false);
  };
  useLayoutEffect(() => {
    dialog.current.showModal();
    dialog.current.querySelector("input")?.select();
  }, []);
  return html`
    <dialog ref=${dialog} aria-label=${title} onClose=${onClose}>
      <form onSubmit=${submit}>
        <h2>${title}</h2>
        ${children} ${error && html`<p class="bad" role="alert">${problem(error)}</p>`}
        <div class="actions">
          <button type="button" onClick=${close}>${t("Cancel")}</button>
          <button class=${tone} aria-busy=${isBusy}>
            ${isBusy && html`<span class="spinner" />`}${action}
          </button>
        </div>
      </form>
    </dialog>
  `;
}

/** @param {{ label: string, note?: string } & Record<string, unknown>} props */
export const Field = ({ label, note, ...input }) => html`
  <label class="field">
    <span>${label}</span>
    <input autocomplete="off" spellcheck=${false} ...${input} />
    ${note && html`<small class="faint">${note}</small>`}
  </label>
`;

/** @param {{ label: string, note?: string } & Record<string, unknown>} props */
export const Option = ({ label, note, ...input }) => html`
  <label class="choice">
    <input type="radio" ...${input} />
    <span>${label}</span>
    <span class="faint">${note}</span>
  </label>
`;
