// The code that runs inside pi. The three entry files load this bundle.

export { activateBridge } from "./bridge/index.ts";
export { activateLead } from "./lead/index.ts";
export { warmUp } from "./warm/index.ts";
