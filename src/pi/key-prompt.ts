import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";

/**
 * On finding a `hooks` or `tools` folder from its older versions, pi warns and waits for any key before its session
 * starts. It has no flag against that, and nobody is at this terminal. An empty input ends that wait and types nothing.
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
