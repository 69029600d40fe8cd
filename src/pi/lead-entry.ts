import { createRequire } from "node:module";
import { dirname } from "node:path";
import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";
import type * as Inside from "./index.ts";

/** Activates the lead for `pi install` and `pi -e`. Does nothing in a child, which uses its bridge instead. */
export default function activate(pi: ExtensionAPI): void {
  if (process.env.PI_LANES_BRIDGE || Symbol.for("pi-lanes.bridge") in globalThis) return;

  const inside: typeof Inside = createRequire(import.meta.url)("./inside-pi.cjs");
  inside.activateLead(pi, dirname(import.meta.dirname));
}
