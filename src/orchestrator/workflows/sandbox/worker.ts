import { readFileSync } from "node:fs";
import { parentPort, workerData } from "node:worker_threads";
import engine from "@jitl/quickjs-singlefile-cjs-release-sync";
import { newQuickJSWASMModuleFromVariant, newVariant, type QuickJSHandle } from "quickjs-emscripten-core";
import { limits } from "../../../protocol/limits.ts";
import { type Input, scriptFile } from "./messages.ts";

// The thread that holds one script's QuickJS. It answers each input with a step, as JSON text. Any error
// here ends the thread, and with it only that run.

declare const WebAssembly: { Memory: new (size: { initial: number; maximum: number }) => never };

// The package is CommonJS, so its default export is one level down. Given the wrapper, `newVariant` would
// drop our options without a word.
const { default: variant } = engine as unknown as { default: typeof engine };

const pageBytes = 64 * 1024;
/** What the engine itself needs, for its data and its stack. */
const engineBytes = 16 * 1024 * 1024;

async function serve(preludeFile: string): Promise<void> {
  // QuickJS cannot count its allocations in WebAssembly, so the memory itself has the limit.
  const wasmMemory = new WebAssembly.Memory({
    initial: engineBytes / pageBytes,
    maximum: (engineBytes + limits.scriptMemoryBytes) / pageBytes,
  });
  const quickjs = await newQuickJSWASMModuleFromVariant(newVariant(variant, { wasmMemory }));
  const runtime = quickjs.newRuntime({ maxStackSizeBytes: 512 * 1024 });
  const vm = runtime.newContext();

  const prelude = vm.evalCode(`(() => { ${readFileSync(preludeFile, "utf8")}; return prelude; })()`).unwrap();

  // A line of its own keeps the script's columns right. The script has already parsed as a whole.
  const compile = (script: string): QuickJSHandle =>
    vm
      .evalCode(`(async function () {\n${script.replace(/^#!/, "//")}\n})`, scriptFile, { type: "global" })
      .unwrap();

  parentPort?.on("message", (input: Input) => {
    const script = input.type === "start" ? compile(input.script) : vm.undefined;

    vm.newString(JSON.stringify(input)).consume((text) =>
      vm.callMethod(prelude, "accept", [text, script]).unwrap().dispose(),
    );
    runtime.executePendingJobs().unwrap();
    parentPort?.postMessage(
      vm
        .callMethod(prelude, "drain")
        .unwrap()
        .consume((text) => vm.getString(text)),
    );
  });
  parentPort?.postMessage("ready");
}

void serve(workerData);
