import type { ProviderWait } from "../../protocol/runs.ts";

declare module "./runs.ts" {
  interface Activity {
    waiting?: ProviderWait;
  }
}
