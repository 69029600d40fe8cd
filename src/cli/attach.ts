import type { TerminalAccess } from "../api/methods.ts";
import { LanesError } from "../base/errors.ts";
import { oneLine } from "../base/text.ts";
import type { Invocation } from "./invocation.ts";

/** Takes the user to a terminal. Resolves to the exit status. */
export async function enterTerminal(invocation: Invocation, access: TerminalAccess): Promise<number> {
  invocation.close();
  if (access.type === "integrated")
    throw new LanesError(
      "no_terminal",
      "This pi runs in an integrated terminal. Open it from the Runs view in VS Code.",
    );

  if (invocation.json || access.type === "herdr") {
    invocation.print(access, () =>
      "pane" in access ? [`Your terminal now shows the pane ${oneLine(access.pane)}.`] : [],
    );
    return 0;
  }
  if (!process.stdin.isTTY)
    throw new LanesError(
      "usage",
      "attach needs an interactive terminal. Run the command in a terminal, without a pipe.",
    );

  const { execa } = await import("execa");
  // Our tmux server is separate from the user's, so it is safe to attach from inside the user's tmux.
  const { failed } = await execa(access.file, access.args, {
    stdio: "inherit",
    env: { TMUX: undefined },
    reject: false,
  });
  return failed ? 1 : 0;
}
