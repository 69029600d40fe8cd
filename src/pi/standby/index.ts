import { setFlagsFromString } from "node:v8";
import { type StandbySetup, standbyVariable } from "../../protocol/bridge.ts";
import { giveWay } from "../../protocol/processes.ts";
import type { PiLibrary } from "../bridge/session.ts";
import { Pool } from "./pool.ts";
import type { Sdk } from "./services.ts";
import { beSpare } from "./spare.ts";

export async function standBy(sdk: Sdk, library: PiLibrary): Promise<never> {
  const setup = JSON.parse(process.env[standbyVariable] ?? "") as StandbySetup;
  delete process.env[standbyVariable];

  if (setup.role === "spare") {
    await beSpare(setup, sdk);
  } else {
    // Sessions that open together would else have V8 keep tens of MiB for new objects.
    setFlagsFromString("--semi-space-growth-factor=1");
    await giveWay();
    new Pool(setup, sdk, library).dial();
  }
  return new Promise(() => {});
}
