// Numbers, times, errors and terminal output, as a person reads them.

import { t } from "./language.js";
import { preferences } from "./state/preferences.js";

const AGES = [
  ["day", 86400],
  ["hour", 3600],
  ["minute", 60],
];
const ESCAPE_SEQUENCE = /\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b]*(?:\x07|\x1b\\))/g;
const HIDDEN = /[\x00-\x08\x0b-\x1f\x7f-\x9f\u200b\u202a-\u202e\u2066-\u2069]/g;

export const number = (value) => Number(value).toLocaleString("en");

export function duration(milliseconds) {
  const seconds = Math.max(milliseconds, 0) / 1000;
  if (seconds < 60) return t("{seconds} s", { seconds: seconds.toFixed(1) });
  const parts = { minutes: Math.floor(seconds / 60), seconds: Math.floor(seconds % 60) };
  return t("{minutes} min {seconds} s", parts);
}

export function age(timestamp) {
  const elapsed = (Date.now() - Date.parse(timestamp)) / 1000;
  const [unit, size] = AGES.find(([, size]) => elapsed >= size) ?? [];
  if (!unit) return t("just now");
  const format = new Intl.RelativeTimeFormat(preferences.language, { style: "narrow" });
  return format.format(-Math.floor(elapsed / size), unit);
}

/** The total of some `Usage`s, or nothing if nothing was billed. */
export function usage(...usages) {
  const sum = (field) => usages.reduce((total, each) => total + Number(each?.[field] ?? 0), 0);
  const cached = sum("cache_read_tokens");
  const input = sum("input_tokens") + cached + sum("cache_write_tokens");
  const [output, cost] = [sum("output_tokens"), sum("cost_usd")];
  if (!input && !output) return "";
  const isPriced = (each) => each.cost_usd !== undefined && !Number(each.unpriced_tokens ?? 0);
  const billed = usages.filter((each) => Number(each?.input_tokens) || Number(each?.output_tokens));
  return dotted(
    t("{input} tokens in, {output} out", { input: number(input), output: number(output) }),
    cached && t("{cached} cached", { cached: number(cached) }),
    cost && `$${cost.toFixed(4)}`,
    !billed.every(isPriced) && (cost ? t("some prices unknown") : t("price unknown")),
  );
}

export const dotted = (...parts) => parts.filter(Boolean).join(" · ");

export const relative = (path, folder) =>
  path.startsWith(`${folder}/`) ? path.slice(folder.length + 1) : path;

export function problem(error) {
  if (error.isOutage) return t("The connection is down. Try again once it is back.");
  if (error.reason === "TOO_LARGE") return t("That is too long. A prompt may have 1 MB of text.");
  if (error.reason === "IMAGE_TOO_LARGE") return t("An image may be at most 10 MiB.");
  return error.message;
}

/** The lines that a terminal would be left showing, without their colours. */
export function terminalLines(output) {
  const lines = output.replace(ESCAPE_SEQUENCE, "").trimEnd().split("\n");
  return lines.map((line) => line.split("\r").findLast(Boolean) ?? "");
}

/** Spells out the characters that could hide or reorder what a person is asked to allow. */
export const spelledOut = (text) =>
  text.replace(HIDDEN, (hidden) => `\\u${hidden.charCodeAt(0).toString(16).padStart(4, "0")}`);
