import { resolve } from "node:path";
import { LanesError } from "../../base/errors.ts";
import { newId } from "../../base/ids.ts";
import { plainText } from "../../base/text.ts";
import { type RunRequest, requestRun } from "../../client/start-run.ts";
import { describeFinding, readWorkflow } from "../../config/workflows/script.ts";
import { examineScript } from "../../config/workflows/validation.ts";
import { askYesOrNo, canAsk } from "../ask.ts";
import { onCancel } from "../cancel.ts";
import { Follower, reportEnd } from "../follow.ts";
import type { Invocation } from "../invocation.ts";
import { askingForTrust, readRequest } from "../request.ts";
import { commonRequest, type RunFlags, readArgs } from "../run-flags.ts";

export async function run(invocation: Invocation, operands: string[], flags: RunFlags): Promise<number> {
  return startAndFollow(invocation, await readRequest(invocation, operands, flags), flags);
}

export async function retry(
  invocation: Invocation,
  run: string,
  file: string | undefined,
  flags: RunFlags,
): Promise<number> {
  if (file?.endsWith(".md"))
    throw new LanesError(
      "usage",
      "A retry reads its prompt template again automatically. Do not name the file.",
    );

  invocation.requireStoreForRun(run);
  const source = file === undefined ? undefined : await readWorkflow(resolve(invocation.cwd, file));
  const request = { ...commonRequest(invocation, flags), run, source, fresh: flags.fresh };
  return startAndFollow(invocation, { ...request, args: await readArgs(invocation, flags) }, flags);
}

export async function wait(invocation: Invocation, run: string): Promise<number> {
  invocation.requireStoreForRun(run);
  return reportEnd(invocation, await new Follower(invocation).follow(run));
}

function askAboutEdits(cause: string): Promise<boolean | undefined> {
  return askYesOrNo(`${cause} Include your edits? With "n", the worktrees start from the last commit.`);
}

async function startAndFollow(
  invocation: Invocation,
  request: RunRequest,
  { detach, bg }: RunFlags,
): Promise<number> {
  const id = newId();
  const follower = new Follower(invocation, { ownRun: id });
  const starting = askingForTrust(invocation, follower.client, () =>
    requestRun(follower.client, id, request, canAsk() ? askAboutEdits : undefined),
  );

  // If the user cancels while the run is starting, it is stopped once it has started.
  onCancel(() => {
    follower.progress.say("Stopping. Press Ctrl-C again to exit at once.");
    // If the run does not start or the host is lost, that error is the one reported.
    starting.then(() => follower.client.call("run.stop", { run: id })).catch(() => {});
  });

  const started = await starting;
  if (!detach && !bg) return reportEnd(invocation, await follower.follow(id));

  for (const notice of started.notices) follower.progress.say(notice);
  invocation.print(started, () => [id]);
  return 0;
}

export async function validate(invocation: Invocation, file: string): Promise<number> {
  const source = await readWorkflow(resolve(invocation.cwd, file), { mayBeStream: true });
  const { warnings, ...found } = examineScript(source.script);
  const errors = found.errors.map(({ isCaught: _, ...error }) => error);
  const ok = errors.length === 0;

  const named = { ...source, path: file };
  invocation.print({ ok, errors, warnings }, () =>
    [
      ...errors.map((error) => describeFinding(named, error)),
      ...warnings.map((warning) =>
        describeFinding(named, { ...warning, message: `Warning: ${warning.message}` }),
      ),
      ...(ok ? [`${file} is valid.`] : []),
    ].map(plainText),
  );
  return ok ? 0 : 1;
}
