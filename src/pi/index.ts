// All that runs inside pi. Its two entries load it.

export { activateBridge } from "./bridge/index.ts";
export { activateLead } from "./lead/index.ts";
