// The plugin's entry. It imports nothing that differs between releases until it knows the release.

import { getDshRuntimeVersion } from "@deepseek-ai/dsh-app-boot";
import { checkRelease } from "./release.js";

checkRelease(getDshRuntimeVersion());

export default (await import("./factory.js")).RoutingFactory;
