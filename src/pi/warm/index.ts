import { setFlagsFromString } from "node:v8";
import {
  type ModelQuery,
  modelQueryVariable,
  type WarmProcessSetup,
  warmProcessVariable,
} from "../../api/bridge.ts";
import { limits } from "../../base/limits.ts";
import { lowerPriority } from "../../platform/processes.ts";
import type { PiLibrary } from "../bridge/session.ts";
import { answerModelQuery } from "./model-query.ts";
import { runPool } from "./pool.ts";
import type { Sdk } from "./services.ts";
import { runSpare } from "./spare.ts";

export async function warmUp(sdk: Sdk, library: PiLibrary): Promise<never> {
  const query = process.env[modelQueryVariable];
  if (query) await answerModelQuery(sdk, JSON.parse(query) as ModelQuery);

  const setup = JSON.parse(process.env[warmProcessVariable] ?? "") as WarmProcessSetup;
  delete process.env[warmProcessVariable];

  if (setup.role === "spare") {
    await runSpare(setup, sdk);
  } else {
    // By default, V8 lets the garbage of finished sessions grow to twice the size of everything else.
    setFlagsFromString("--semi-space-growth-factor=1");
    setFlagsFromString("--heap-growing-percent=25");
    // By default, pi allows only two codemode workers per process, however many sessions the process has.
    process.env.PI_CODEMODE_MAX_WORKERS ??= String(2 * limits.defaultConcurrency);
    await lowerPriority();
    runPool(setup, sdk, library);
  }
  return new Promise(() => {});
}
