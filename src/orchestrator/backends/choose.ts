import { LanesError } from "../../protocol/errors.ts";
import type { BackendName } from "../../protocol/params.ts";
import type { Services } from "../services.ts";
import { TmuxBackend } from "./tmux.ts";

/** `auto` is tmux where it is installed, else the integrated terminal. */
export async function chooseBackend(choice: BackendName | "auto" = "auto"): Promise<BackendName> {
  if (choice === "terminal") return choice;
  if (await TmuxBackend.find()) return "tmux";
  if (choice === "auto") return "terminal";

  throw new LanesError("no_backend", 'tmux is not on PATH. Install it, or use the backend "terminal".');
}

/** A run that is under way waits for a window. One that nobody could see begin is refused instead. */
export async function checkBackendIsReady(
  { backends }: Services,
  choice?: BackendName | "auto",
): Promise<void> {
  if (!backends[await chooseBackend(choice)].obstacle()) return;

  throw new LanesError(
    "no_backend",
    "Children have nowhere to run: no VS Code window is connected. Open the project there and show the Pi Lanes view, or install tmux and use that backend.",
  );
}
