import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";
import { type BridgeSetup, bridgeVariable } from "../../api/bridge.ts";
import { skipKeyPrompt } from "../key-prompt.ts";
import { Bridge } from "./bridge.ts";
import type { PiLibrary } from "./session.ts";

/** For the attempt that the environment names, if it names one. */
export function openBridge(library: PiLibrary): Bridge | undefined {
  const setup = process.env[bridgeVariable];
  if (!setup) return undefined;

  // A pi that the child's own tools start must not take itself for the child.
  delete process.env[bridgeVariable];
  // Tells an installed copy of the lead's extension to keep out.
  Reflect.set(globalThis, Symbol.for("pi-lanes.bridge"), true);
  return new Bridge(JSON.parse(setup) as BridgeSetup, library);
}

/** pi activates an extension afresh on `/reload` and `/new`, while an attempt has one bridge for life. */
let bridge: Bridge | undefined;

/** The pi extension inside a child that has a pi to itself. */
export function activateBridge(pi: ExtensionAPI, library: PiLibrary): void {
  if (!bridge) skipKeyPrompt(pi);
  bridge ??= openBridge(library);
  bridge?.attach(pi);
}
