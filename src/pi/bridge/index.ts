import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";
import { type BridgeSetup, bridgeVariable } from "../../protocol/bridge.ts";
import { Bridge } from "./bridge.ts";
import { registerDiffTool } from "./diff-tool.ts";

/** pi loads an extension afresh on `/reload` and `/new`, while an attempt has one bridge for life. */
const shared = globalThis as { piLanesBridge?: Bridge };

/** The pi extension inside each child. */
export default function activate(pi: ExtensionAPI): void {
  const setup = process.env[bridgeVariable];
  if (setup) {
    // A pi that the child's own tools start must not take itself for the child.
    delete process.env[bridgeVariable];
    shared.piLanesBridge = new Bridge(JSON.parse(setup) as BridgeSetup);
  }

  const bridge = shared.piLanesBridge;
  if (!bridge) return;

  bridge.attach(pi);
  if (bridge.setup.diffBase) registerDiffTool(pi, bridge.setup.diffBase);
}
