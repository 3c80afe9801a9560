// This browser's theme and language.

import { changed } from "./page.js";

export const preferences = {};

export function prefer(name, value) {
  localStorage.setItem(name, value);
  load();
}

function load() {
  const spoken = navigator.language.startsWith("zh") ? "zh-CN" : "en";
  preferences.theme = localStorage.getItem("theme") ?? "system";
  preferences.language = localStorage.getItem("language") ?? spoken;
  document.documentElement.dataset.theme = preferences.theme;
  document.documentElement.lang = preferences.language;
  changed.send();
}

load();
addEventListener("storage", load);
