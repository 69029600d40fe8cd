import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";
import { type BridgeSetup, bridgeVariable } from "../../protocol/bridge.ts";
import { Bridge } from "./bridge.ts";
import { registerDiffTool } from "./diff-tool.ts";
import type { PiLibrary } from "./session.ts";

/** pi activates an extension afresh on `/reload` and `/new`, while an attempt has one bridge for life. */
let bridge: Bridge | undefined;

/** The pi extension inside each child. */
export function activateBridge(pi: ExtensionAPI, library: PiLibrary): void {
  const setup = process.env[bridgeVariable];
  if (setup) {
    // A pi that the child's own tools start must not take itself for the child.
    delete process.env[bridgeVariable];
    // Tells an installed copy of the lead's extension to keep out.
    Reflect.set(globalThis, Symbol.for("pi-lanes.bridge"), true);
    bridge = new Bridge(JSON.parse(setup) as BridgeSetup, library);
  }
  if (!bridge) return;

  bridge.attach(pi);
  if (bridge.setup.diffBase) registerDiffTool(pi, bridge.setup.diffBase);
}
