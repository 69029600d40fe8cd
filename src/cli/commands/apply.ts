import { type ApplyView, isSetAside } from "../../api/handoffs.ts";
import { hasCode, LanesError } from "../../base/errors.ts";
import { newId } from "../../base/ids.ts";
import { plainText } from "../../base/text.ts";
import type { Client } from "../../client/client.ts";
import { describeApply, describeKept, describeStep } from "../../format/handoffs.ts";
import { hasStore } from "../../platform/project.ts";
import { askYesOrNo, canAsk } from "../ask.ts";
import { onCancel } from "../cancel.ts";
import type { Invocation } from "../invocation.ts";

interface ApplyFlags {
  check?: string;
  markers?: boolean;
  only?: string[];
  revision?: number;
}

export async function apply(
  invocation: Invocation,
  run: string,
  keys: string[],
  flags: ApplyFlags,
): Promise<number> {
  const { cwd, env } = invocation;
  const { check, markers = false, only: files, revision } = flags;
  if (files && keys.length !== 1)
    throw new LanesError("usage", "--only works with exactly one handoff. Name its key.");
  if (revision && keys.length !== 1)
    throw new LanesError("usage", "--revision works with exactly one handoff. Name its key.");
  if (check?.trim() === "") throw new LanesError("usage", '--check needs a command, such as "npm test".');
  invocation.requireStoreForRun(run);

  const id = newId();
  const handoffs = keys.length > 0 ? keys.map((key) => ({ run, key, files, revision })) : [{ run }];
  return follow(invocation, id, (client) =>
    client.call("apply.start", { id, handoffs, markers, check, cwd, env }),
  );
}

export async function train(invocation: Invocation, action: string, id: string): Promise<number> {
  if (action !== "resume" && action !== "cancel")
    throw new LanesError("usage", 'Use "pi-lanes train resume ID" or "pi-lanes train cancel ID".');
  if (!hasStore(invocation.project)) throw new LanesError("not_found", "This project has no merge train.");
  if (action === "resume")
    return follow(invocation, id, (client) => client.call("apply.resume", { id, env: invocation.env }));

  await invocation.connect().call("apply.cancel", { id });
  invocation.print({ id }, () => ["The merge train is no longer waiting."]);
  return 0;
}

async function follow(
  invocation: Invocation,
  id: string,
  start: (client: Client) => Promise<ApplyView>,
): Promise<number> {
  const printed = new Set<string>();
  const client = invocation.connect({
    handlers: {
      changed: ({ applies }) =>
        printProgress(
          applies.find((each) => each.id === id),
          printed,
        ),
    },
  });
  // If the host is lost meanwhile, that error is the one reported.
  onCancel(() => client.call("apply.cancel", { id }).catch(() => {}));

  const result = await start(client);
  printProgress(result, printed);

  const passed =
    result.state !== "applied" ? [] : result.steps.filter((step) => !isSetAside(step) && !step.files);
  const { kept } = await client.call("handoffs.release", { handoffs: passed });
  const report = [...describeApply(result), ...kept.map(describeKept)].map(plainText);
  invocation.print(result, () => (result.error ? [] : report));

  if (result.error && !invocation.json) console.error([...report, ...conflictAdvice(result)].join("\n"));
  return result.state !== "applied" || result.steps.some(isSetAside) ? 1 : 0;
}

function conflictAdvice({ error, steps }: ApplyView): string[] {
  const step = steps.find(({ state }) => state === "conflict");
  if (error?.code !== "conflict" || !step) return [];
  return [
    `To send it back: pi-lanes resolve ${step.run} ${step.key}`,
    "To write conflict markers: add --markers",
  ];
}

/** Prints one line on standard error for each change in a step of a merge train. */
function printProgress(train: ApplyView | undefined, printed: Set<string>): void {
  if (train?.check === undefined) return;

  for (const [index, step] of train.steps.entries()) {
    const output = step.logPath && step.state !== "passed" ? `. Output: ${step.logPath}` : "";
    const line = plainText(
      `[${index + 1}/${train.steps.length}] ${step.title}: ${describeStep(step)}${output}`,
    );
    if (step.state !== "waiting" && !printed.has(line)) console.error(line);
    printed.add(line);
  }
}

export async function undo(
  invocation: Invocation,
  flags: { force?: boolean; skip?: boolean },
): Promise<void> {
  const client = invocation.connectIfStore();
  if (!client) throw new LanesError("nothing_to_undo", "There is no apply to undo.");

  const request = { ...flags, id: newId(), env: invocation.env };
  const undone = await client.call("apply.undo", request).catch(async (error: unknown) => {
    if (!(error instanceof LanesError) || !hasCode(error, "confirmation_needed", "conflict")) throw error;

    const isQuestion = error.code === "confirmation_needed";
    if (isQuestion && canAsk() && (await askYesOrNo(`${error.message} Undo it anyway?`)))
      return client.call("apply.undo", { ...request, force: true });
    const skip = 'To leave it in place and reach the apply before it, run "pi-lanes undo --skip".';
    throw new LanesError(
      error.code,
      `${error.message} ${isQuestion ? "Add --force to undo it anyway. " : ""}${skip}`,
      error,
    );
  });
  invocation.print(undone, () => describeApply(undone).map(plainText));
}

export async function resolveConflict(invocation: Invocation, run: string, key: string): Promise<void> {
  const client = invocation.connectForRun(run);
  await client.call("handoff.sendConflict", { run, key, env: invocation.env });

  const { children } = await client.call("run.get", { run });
  const id = children.find((child) => child.key === key)?.reusedFrom ?? run;
  invocation.print(await client.call("run.get", { run: id }), () => [
    `Sent the conflict to the child. To follow it: pi-lanes wait ${id}`,
  ]);
}
