// Runs Pi's own command line, with omniloop's stores and extension plugged in.
//
//     node launch.mjs PI_PACKAGE_FOLDER [PI_ARGUMENT...]
//
// The first line of input is the session's setup. Keys come that way, so they are in no argument,
// file or environment. The service sends nothing more until the extension says "ready".
import { readSync } from "node:fs";

import { trimEvents } from "./events.mjs";
import { omniloopExtension } from "./extension.mjs";
import { useModels } from "./models.mjs";
import { loadPi, preloadApi } from "./pi.mjs";
import { useSettings } from "./settings.mjs";

function readSetup() {
  const chunks = [];
  do {
    const buffer = Buffer.alloc(1 << 16);
    const length = readSync(0, buffer);
    if (length === 0) process.exit(1);
    chunks.push(buffer.subarray(0, length));
  } while (chunks.at(-1).at(-1) !== 0x0a);
  return JSON.parse(Buffer.concat(chunks));
}

// Pi can look these up, but they are not enumerable, so no process that it starts inherits them.
function setPrivateVariables(variables) {
  const holder = {};
  for (const [name, value] of Object.entries(variables)) {
    delete process.env[name];
    Object.defineProperty(holder, name, { value, writable: true });
  }
  Object.setPrototypeOf(process.env, holder);
}

// Pi would work in the folder that its session file names, and a confined tool can rewrite that.
function keepWorkingFolder({ SessionManager }) {
  const open = SessionManager.open.bind(SessionManager);
  SessionManager.open = (path, sessionDir, cwd) => {
    SessionManager.open = open;
    return open(path, sessionDir, cwd ?? process.cwd());
  };
}

const [folder, ...piArguments] = process.argv.slice(2);
const setup = readSetup();
setPrivateVariables(setup.privateVariables);
const Pi = await loadPi(folder);
if (setup.route) await preloadApi(folder, setup.route.model.api);
const settings = useSettings(Pi, setup);
const models = await useModels(Pi, folder, setup);
const factory = omniloopExtension(Pi, folder, setup, settings, models);

keepWorkingFolder(Pi);
trimEvents(Pi);
process.title = "pi";
await Pi.main(piArguments, { extensionFactories: [{ name: "omniloop", factory }] });
