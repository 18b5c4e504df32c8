// What `weirhouse plugin build` compiles. The SDK comes first, since it prepares the sandbox for the plugin's modules.
import { guest } from "./weirhouse/guest.js";

import plugin from "./plugin.js";

export const view = guest(plugin);
