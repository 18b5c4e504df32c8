// What `weirhouse plugin build` compiles.
import plugin from "./plugin.js";
import { guest } from "./weirhouse/guest.js";

export const view = guest(plugin);
