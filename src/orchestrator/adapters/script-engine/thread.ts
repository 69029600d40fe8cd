import { readFileSync } from "node:fs";
import { parentPort, workerData } from "node:worker_threads";
import type { ScriptInput } from "../../ports/script-engine.ts";
import { createScript, loadQuickJs } from "./quickjs.ts";

// The thread that holds one script. It answers each input with a step. An error here ends the thread, and with it only
// that script's run.

void loadQuickJs().then((quickjs) => {
  const script = createScript(quickjs, readFileSync(workerData, "utf8"));
  parentPort?.on("message", (input: ScriptInput) => parentPort?.postMessage(script.step(input)));
  parentPort?.postMessage("ready");
});
