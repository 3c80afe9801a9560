import { problem } from "../format.js";
import { t } from "../language.js";
import { html, useLayoutEffect, useRef, useState } from "../ui.js";

/** A modal form. It stays open, with the error, if `onConfirm` throws. */
export function Dialog({ title, action, tone = "primary", onConfirm, onClose, children }) {
  const dialog = useRef();
  const [error, setError] = useState(null);
  const close = () => dialog.current?.close();
  const submit = (event) => {
    event.preventDefault();
    onConfirm(new FormData(event.target)).then(close, setError);
  };
  useLayoutEffect(() => {
    dialog.current.showModal();
    dialog.current.querySelector("input")?.select();
  }, []);
  return html`
    <dialog ref=${dialog} aria-label=${title} onClose=${onClose}>
      <form onSubmit=${submit}>
        <h2>${title}</h2>
        ${children}
        ${error && html`<p class="bad" role="alert">${problem(error)}</p>`}
        <div class="actions">
          <button type="button" onClick=${close}>${t("Cancel")}</button>
          <button class=${tone}>${action}</button>
        </div>
      </form>
    </dialog>`;
}
