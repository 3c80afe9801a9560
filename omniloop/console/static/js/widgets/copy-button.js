import { t } from "../language.js";
import { toast } from "../state/page.js";
import { html, useState } from "../ui.js";
import { IconButton } from "./icon.js";

const CONFIRMATION_MS = 1500;

/** @param {{ text: string }} props */
export function CopyButton({ text }) {
  const [isCopied, setCopied] = useState(false);
  const confirm = () => {
    setCopied(true);
    setTimeout(setCopied, CONFIRMATION_MS, false);
  };
  return html`
    <${IconButton}
      icon=${isCopied ? "check" : "copy"}
      label=${t("Copy")}
      onClick=${() => navigator.clipboard.writeText(text).then(confirm, toast)}
    />
  `;
}
