import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";

/**
 * Skips the key press that pi waits for when it finds a `hooks` or `tools` folder of an older version. pi has no flag
 * to turn that off, and nobody is at this terminal. An empty input ends the wait and types nothing.
 */
export function skipKeyPrompt(pi: ExtensionAPI): void {
  const { stdin } = process;

  const release = (): void => {
    const isWaitingOnce = stdin.rawListeners("data").some((each) => "listener" in each);
    if (isWaitingOnce) stdin.emit("data", "");
  };
  const onListener = (): void => void setImmediate(release);

  stdin.on("newListener", onListener);
  pi.on("session_start", () => void stdin.off("newListener", onListener));
}
