import { createRequire } from "node:module";
import { dirname } from "node:path";
import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";
import type * as Inside from "./index.ts";

/** What `pi install` and `pi -e` load. A child loads it too if it is installed, and has its bridge instead. */
export default function activate(pi: ExtensionAPI): void {
  if (process.env.PI_LANES_BRIDGE || Symbol.for("pi-lanes.bridge") in globalThis) return;

  const inside: typeof Inside = createRequire(import.meta.url)("./inside-pi.cjs");
  inside.activateLead(pi, dirname(import.meta.dirname));
}
