import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";

/**
 * Returns a function that tells Herdr whether the child is blocked. If Herdr's pi integration is installed, Herdr takes
 * a pane's state only from there. The integration counts these events, so each start needs exactly one end.
 */
export function blockedSignal(pi: ExtensionAPI): (active: boolean) => void {
  let wasActive = false;

  return (active) => {
    if (active !== wasActive) pi.events.emit("herdr:blocked", { active, label: "Waits for an answer" });
    wasActive = active;
  };
}
