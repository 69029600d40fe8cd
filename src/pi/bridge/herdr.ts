import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";

/**
 * Where Herdr's own pi integration is installed, Herdr takes a pane's state from that alone. It counts these events,
 * so each start has one end. Gives the way to say whether the child is blocked.
 */
export function blockedSignal(pi: ExtensionAPI): (active: boolean) => void {
  let wasActive = false;

  return (active) => {
    if (active !== wasActive) pi.events.emit("herdr:blocked", { active, label: "Waits for an answer" });
    wasActive = active;
  };
}
