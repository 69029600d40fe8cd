import type { TerminalAccess } from "../api/methods.ts";
import { LanesError } from "../base/errors.ts";
import { oneLine } from "../base/text.ts";
import type { Invocation } from "./invocation.ts";

/** Takes the person to a terminal. Resolves to the exit status. */
export async function enter(invocation: Invocation, access: TerminalAccess): Promise<number> {
  invocation.close();
  if (access.type === "integrated")
    throw new LanesError(
      "no_terminal",
      "It runs in an integrated terminal. Open it from the Runs view in VS Code.",
    );

  if (invocation.json || access.type === "herdr") {
    invocation.answer(access, () =>
      "pane" in access ? [`Herdr now shows its pane, ${oneLine(access.pane)}.`] : [],
    );
    return 0;
  }
  if (!process.stdin.isTTY) throw new LanesError("usage", "attach needs a terminal. Run it in one.");

  const { execa } = await import("execa");
  // Our server is not the person's own, so attaching from inside theirs is safe.
  const { failed } = await execa(access.file, access.args, {
    stdio: "inherit",
    env: { TMUX: undefined },
    reject: false,
  });
  return failed ? 1 : 0;
}
