import { App } from "./screens/app.js";
import { keepCatalogue } from "./state/catalogue.js";
import { keepSessions } from "./state/sessions.js";
import { html, render } from "./ui.js";

render(html`<${App} />`, document.body);
keepSessions();
keepCatalogue();
