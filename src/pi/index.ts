// All that runs inside pi. Its three entries load it.

export { activateBridge } from "./bridge/index.ts";
export { activateLead } from "./lead/index.ts";
export { warmUp } from "./warm/index.ts";
