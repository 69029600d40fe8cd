import type { Child } from "../domain/state.ts";
import type { Throttles } from "../domain/throttle.ts";
import type { Run } from "../state/run.ts";
import type { Services } from "../state/services.ts";
import type { RunEnvironment } from "./environment.ts";

export interface ChildContext {
  services: Services;
  run: Run;
  child: Child;
  environment: RunEnvironment;
  throttles: Throttles;
}
