import { createReadStream } from "node:fs";
import { pipeline } from "node:stream/promises";
import { LanesError } from "../../protocol/errors.ts";
import { plainText } from "../../protocol/wording.ts";
import type { Invocation } from "../invocation.ts";

export async function diff(invocation: Invocation, run: string, key: string): Promise<number> {
  invocation.requireRuns(run);
  const patch = await invocation.connect().call("handoff.patch", { run, key });
  invocation.close();

  if (invocation.json) {
    invocation.answer(patch, () => []);
  } else if (patch.patchPath) {
    // A terminal would act on the control characters in a repository's files. Anything else gets every byte.
    const printable = async function* (chunks: AsyncIterable<string>): AsyncIterable<string> {
      for await (const chunk of chunks) yield plainText(chunk);
    };
    const { stdout } = process;
    if (stdout.isTTY)
      await pipeline(createReadStream(patch.patchPath, "utf8"), printable, stdout, { end: false });
    else await pipeline(createReadStream(patch.patchPath), stdout, { end: false });
  }

  for (const note of patch.notes) console.error(plainText(note));
  return 0;
}

export async function attach(invocation: Invocation, run: string, key: string): Promise<number> {
  invocation.requireRuns(run);
  const client = invocation.connect();
  const { backend, state } = await client.call("child.get", { run, key });
  if (backend === "headless" && state === "running")
    console.error("It moves to a terminal when its step ends.");

  const access = await client.call("child.terminal", { run, key });
  invocation.close();

  if (access.type === "integrated") {
    throw new LanesError(
      "refused",
      `"${key}" runs in an integrated terminal. Open it from the Runs view in VS Code.`,
    );
  }
  if (invocation.json) {
    invocation.answer(access, () => []);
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
