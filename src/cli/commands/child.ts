import { createReadStream } from "node:fs";
import { pipeline } from "node:stream/promises";
import { LanesError } from "../../base/errors.ts";
import { plainText } from "../../base/text.ts";
import { enterTerminal } from "../attach.ts";
import type { Invocation } from "../invocation.ts";

export async function diff(
  invocation: Invocation,
  run: string,
  key: string,
  revision?: number,
): Promise<void> {
  const patch = await invocation
    .connectForRun(run)
    .call("handoff.patch", { run, key, revision, env: invocation.env });
  invocation.close();

  if (invocation.json) {
    invocation.print(patch, () => []);
  } else if (patch.patchPath) {
    // A terminal would act on control characters in a repository's files. Any other output gets the exact bytes.
    const printable = async function* (chunks: AsyncIterable<string>): AsyncIterable<string> {
      for await (const chunk of chunks) yield plainText(chunk);
    };
    const { stdout } = process;
    if (stdout.isTTY)
      await pipeline(createReadStream(patch.patchPath, "utf8"), printable, stdout, { end: false });
    else await pipeline(createReadStream(patch.patchPath), stdout, { end: false });
  }

  for (const note of patch.notes) console.error(plainText(note));
}

export async function attach(invocation: Invocation, run?: string, key?: string): Promise<number> {
  if (run === undefined) return attachToTree(invocation);
  if (key === undefined)
    throw new LanesError(
      "usage",
      "Name both a run and a child, or name neither to choose from the tree in tmux.",
    );

  const client = invocation.connectForRun(run);
  const { backend, state } = await client.call("child.get", { run, key });
  if (backend === "headless" && state === "running")
    console.error("The child moves to a terminal when its current step ends.");

  return enterTerminal(invocation, await client.call("child.terminal", { run, key }));
}

async function attachToTree(invocation: Invocation): Promise<number> {
  const access = await invocation.connectFor("child").call("tree.terminal", {});
  if (access) return enterTerminal(invocation, access);
  throw new LanesError(
    "no_terminal",
    'Nothing is in tmux now. Name a run and a child; "pi-lanes status" lists them.',
  );
}
