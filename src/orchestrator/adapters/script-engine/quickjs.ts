import engine from "@jitl/quickjs-singlefile-cjs-release-sync";
import type { QuickJSWASMModule } from "quickjs-emscripten-core";
import { newQuickJSWASMModuleFromVariant, newVariant, type QuickJSHandle } from "quickjs-emscripten-core";
import { limits } from "../../../base/limits.ts";
import { type ScriptInput, scriptFile } from "../../ports/script-engine.ts";

declare const WebAssembly: { Memory: new (size: { initial: number; maximum: number }) => never };

// The package is CommonJS, so its default export is one level down. If `newVariant` got the wrapper, it would silently
// drop our options.
const { default: variant } = engine as unknown as { default: typeof engine };

const pageBytes = 64 * 1024;
/** What the engine itself needs, for its data and its stack. */
const engineBytes = 16 * 1024 * 1024;

export function loadQuickJs(): Promise<QuickJSWASMModule> {
  // QuickJS cannot count its allocations in WebAssembly, so the memory itself has the limit.
  const wasmMemory = new WebAssembly.Memory({
    initial: engineBytes / pageBytes,
    maximum: (engineBytes + limits.scriptMemoryBytes) / pageBytes,
  });
  return newQuickJSWASMModuleFromVariant(newVariant(variant, { wasmMemory }));
}

/** One script in QuickJS. `step` blocks its thread, and returns a `ScriptStep` as JSON text. */
interface QuickJsScript {
  step(input: ScriptInput): string;
  dispose(): void;
}

export function createScript(quickjs: QuickJSWASMModule, preludeCode: string): QuickJsScript {
  const runtime = quickjs.newRuntime({ maxStackSizeBytes: 512 * 1024 });
  const vm = runtime.newContext();
  const prelude = vm.evalCode(`(() => { ${preludeCode}; return prelude; })()`).unwrap();

  // The wrapper has a line of its own, so that the script's columns stay right. The script is known to parse.
  const compile = (script: string): QuickJSHandle =>
    vm
      .evalCode(`(async function () {\n${script.replace(/^#!/, "//")}\n})`, scriptFile, { type: "global" })
      .unwrap();

  return {
    step(input) {
      const script = input.type === "start" ? compile(input.script) : vm.undefined;
      vm.newString(JSON.stringify(input)).consume((text) =>
        vm.callMethod(prelude, "accept", [text, script]).unwrap().dispose(),
      );
      script.dispose();
      runtime.executePendingJobs().unwrap();
      return vm
        .callMethod(prelude, "drain")
        .unwrap()
        .consume((text) => vm.getString(text));
    },
    dispose() {
      for (const part of [prelude, vm, runtime]) part.dispose();
    },
  };
}
