import { mkdir, stat } from "node:fs/promises";
import { dirname } from "node:path";
import writeFileAtomic from "write-file-atomic";
import { ifMissing, isStoreFailure, messageOf } from "../../base/errors.ts";
import { isWithin } from "../../platform/project.ts";
import type { RunChild } from "../state/run.ts";
import type { Success } from "../storage/schemas/entries.ts";

/** Saves an answer where the child's `output` says. One that cannot be saved is still given, inline. */
export async function saveOutput({ run, child }: RunChild, answer: Success): Promise<Success> {
  const { plan, prompt, success } = child;
  const path = plan.output?.path;
  // What it answers to a later comment is no replacement for its report.
  if (!path || success) return { ...answer, outputPath: success?.outputPath };

  try {
    const isChildsOwn = ((await stat(path).catch(ifMissing))?.mtimeMs ?? 0) > prompt.givenAt;
    const { structuredOutput, output } = answer;

    await mkdir(dirname(path), { recursive: true });
    if (!isChildsOwn)
      await writeFileAtomic(
        path,
        structuredOutput === undefined ? output : `${JSON.stringify(structuredOutput, null, 2)}\n`,
      );
    return { ...answer, outputPath: path };
  } catch (error) {
    if (isStoreFailure(error) && isWithin(run.layout.folder, path)) throw error;
    run.note(`The output of "${plan.key}" could not be saved, and is given inline: ${messageOf(error)}`);
    return answer;
  }
}
