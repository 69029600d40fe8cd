import type { BackendName, CallerPane } from "../../api/params.ts";
import { LanesError } from "../../base/errors.ts";
import { oldest } from "../../base/version.ts";
import type { TerminalName } from "../ports/terminal.ts";
import type { Services } from "../state/services.ts";

type Choice = BackendName | "auto" | undefined;

/**
 * `auto` is the caller's own terminal if there is one, else tmux where it is installed, else the integrated terminal where
 * there is a window, else headless.
 */
export async function chooseBackend(
  { terminals, callerTerminal }: Services,
  choice: Choice = "auto",
  callerPane?: CallerPane,
): Promise<BackendName> {
  if (choice === "terminal" || choice === "headless") return choice;
  if (callerPane && choice !== "tmux") return callerTerminal.backend;
  if (choice === callerTerminal.backend)
    throw new LanesError(
      "no_backend",
      `This was not started inside ${callerTerminal.title}. Start it in a pane there, or use another backend.`,
    );

  if (await terminals.tmux.isInstalled()) return "tmux";
  if (choice === "auto") return terminals.terminal.obstacle() ? "headless" : "terminal";

  throw new LanesError(
    "no_backend",
    `tmux ${oldest.tmux} or later is not on PATH. Install it, or use the backend "headless".`,
  );
}

/** For a child that a person is to talk to. */
export async function chooseTerminal(
  services: Services,
  choice?: Choice,
  callerPane?: CallerPane,
): Promise<TerminalName> {
  const backend = await chooseBackend(services, choice === "headless" ? "auto" : choice, callerPane);
  if (backend !== "headless") return backend;

  throw new LanesError(
    "no_backend",
    "There is no terminal to be had. Install tmux, or open the project in VS Code.",
  );
}

/** A run that is under way waits for a window. One that nobody could see begin is refused instead. */
export function checkBackendIsReady({ executor }: Services, backend: BackendName): void {
  if (!executor.obstacle(backend)) return;

  throw new LanesError(
    "no_backend",
    "Children have nowhere to run: no VS Code window is connected. Open the project there and show the Pi Lanes view, or use another backend.",
  );
}
