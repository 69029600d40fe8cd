import type { ChildStatus } from "../api/runs.ts";
import type { Icon } from "./live-tree.ts";

export const stateIcons: Record<ChildStatus, Icon> = {
  pending: ["circle-large-outline", "testing.iconUnset"],
  running: ["loading~spin"],
  paused: ["debug-pause", "testing.iconQueued"],
  complete: ["pass", "testing.iconPassed"],
  failed: ["error", "testing.iconFailed"],
  stopped: ["circle-slash", "testing.iconSkipped"],
};

export const warningIcon: Icon = ["warning", "list.warningForeground"];
