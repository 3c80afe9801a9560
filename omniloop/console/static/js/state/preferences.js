// This browser's theme and language, and whether it shows notifications.

import { changed } from "./page.js";

export const preferences = { theme: "", language: "", notifies: true };

/**
 * @param {keyof typeof preferences} name
 * @param {string} value
 */
export function prefer(name, value) {
  localStorage.setItem(name, value);
  load();
}

function load() {
  const spoken = navigator.language.startsWith("zh") ? "zh-CN" : "en";
  preferences.theme = localStorage.getItem("theme") ?? "system";
  preferences.language = localStorage.getItem("language") ?? spoken;
  preferences.notifies = localStorage.getItem("notifies") !== "false";
  document.documentElement.dataset.theme = preferences.theme;
  document.documentElement.lang = preferences.language;
  changed.send();
}

load();
addEventListener("storage", load);
