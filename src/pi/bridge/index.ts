import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";
import { type BridgeSetup, bridgeVariable } from "../../api/bridge.ts";
import { skipKeyPrompt } from "../key-prompt.ts";
import { Bridge } from "./bridge.ts";
import type { PiLibrary } from "./session.ts";

/** Creates the bridge for the attempt that the environment names, if there is one. */
export function openBridge(library: PiLibrary): Bridge | undefined {
  const setup = process.env[bridgeVariable];
  if (!setup) return undefined;

  // A pi that the child's tools start must not act as this child.
  delete process.env[bridgeVariable];
  // Tells an installed copy of the lead's extension to stay inactive.
  Reflect.set(globalThis, Symbol.for("pi-lanes.bridge"), true);
  return new Bridge(JSON.parse(setup) as BridgeSetup, library);
}

/** pi activates an extension again on `/reload` and `/new`, but an attempt keeps the same bridge. */
let bridge: Bridge | undefined;

/** Activates the bridge in a child that has its own pi process. */
export function activateBridge(pi: ExtensionAPI, library: PiLibrary): void {
  if (!bridge) skipKeyPrompt(pi);
  bridge ??= openBridge(library);
  bridge?.attach(pi);
}
