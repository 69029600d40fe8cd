import type { BackendName, CallerPane } from "../../api/params.ts";
import { LanesError } from "../../base/errors.ts";
import { oldest } from "../../base/version.ts";
import type { TerminalName } from "../ports/terminal.ts";
import type { Services } from "../state/services.ts";

type Choice = BackendName | "auto" | undefined;

/** Resolves `auto` to the first that is available: the caller's terminal, tmux, the integrated terminal, headless. */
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
      `This run was not started inside ${callerTerminal.title}. Start it in a pane there, or use another backend.`,
    );

  if (await terminals.tmux.isInstalled()) return "tmux";
  if (choice === "auto") return terminals.terminal.obstacle() ? "headless" : "terminal";

  throw new LanesError(
    "no_backend",
    `tmux ${oldest.tmux} or later is not on PATH. Install it, or use the backend "headless".`,
  );
}

/** Chooses a backend for a child that the user will talk to. */
export async function chooseTerminal(
  services: Services,
  choice?: Choice,
  callerPane?: CallerPane,
): Promise<TerminalName> {
  const backend = await chooseBackend(services, choice === "headless" ? "auto" : choice, callerPane);
  if (backend !== "headless") return backend;

  throw new LanesError(
    "no_backend",
    "No terminal is available. Install tmux, or open the project in VS Code.",
  );
}

/** Refuses a new run whose backend needs a window and has none. A run that has already started waits for one instead. */
export function checkBackendIsReady({ executor }: Services, backend: BackendName): void {
  if (!executor.obstacle(backend)) return;

  throw new LanesError(
    "no_backend",
    "Children have nowhere to run: no VS Code window is connected. Open the project there and show the Pi Lanes view, or use another backend.",
  );
}
