import { constants } from "node:fs";
import { access } from "node:fs/promises";
import { homedir } from "node:os";
import { dirname } from "node:path";
import type { Status } from "../api/methods.ts";
import { hasCode, messageOf } from "../base/errors.ts";
import { count, nameSome, plainText } from "../base/text.ts";
import { isAtLeast, oldest } from "../base/version.ts";
import { listModels } from "../pi-support/models.ts";
import { checkNodeUnder, findPi } from "../pi-support/program.ts";
import type { Environment } from "../platform/environment.ts";
import { findProgram, queryVersion } from "../platform/programs.ts";
import { enclosingCheckout, hasStore, type Project } from "../platform/project.ts";
import { unwritableStore } from "../platform/runtime.ts";

export interface Check {
  name: "pi" | "model" | "git" | "tmux" | "store";
  state: "ok" | "warning" | "failed";
  /** What was found, and how to fix it if it is a problem. */
  message: string;
}

type Outcome = Omit<Check, "name">;

interface CheckedProject {
  project: Project;
  /** Called only where a store exists, since only the host may open the journal. */
  askHost: () => Promise<Status>;
}

/** Runs all checks. Without a project, as in an empty window, it checks only the programs and the model. */
export async function runDoctor(env: Environment, checked?: CheckedProject): Promise<Check[]> {
  const project = checked?.project;
  const pi = runCheck("pi", () => checkPi(env));

  return Promise.all([
    pi,
    runCheck("model", async () => {
      if ((await pi).state === "failed") return { state: "warning", message: "Not checked: fix pi first." };
      const models = await listModels({ pi: await findPi(env), cwd: project?.root ?? homedir(), env });
      return { state: "ok", message: `${count(models.length, "model")} ready: ${nameSome(models, 3)}` };
    }),
    runCheck("git", () => checkGit(project, env)),
    runCheck("tmux", () => checkOptional("tmux", env)),
    ...(checked ? [runCheck("store", () => checkStore(checked))] : []),
  ]);
}

export function describeCheck({ name, state, message }: Check): string {
  const marks = { ok: "✓", warning: "!", failed: "✗" };
  return `${marks[state]} ${name.padEnd(5)}  ${plainText(message)}`;
}

async function runCheck(name: Check["name"], check: () => Promise<Outcome>): Promise<Check> {
  try {
    return { name, ...(await check()) };
  } catch (error) {
    return { name, state: "failed", message: messageOf(error) };
  }
}

async function checkPi(env: Environment): Promise<Outcome> {
  const pi = await findPi(env);
  const found = await queryVersion(pi, "--version", env);

  if (!found) {
    await checkNodeUnder(pi, env);
    return { state: "failed", message: `${pi} does not start. Run "pi" yourself, and fix what it reports.` };
  }
  return isAtLeast(found, oldest.pi)
    ? { state: "ok", message: `${found} at ${pi}` }
    : { state: "failed", message: `${pi} is version ${found}, older than ${oldest.pi}. Run "pi update".` };
}

const withoutProgram = {
  git: "Without it, children cannot have worktrees.",
  tmux: "Without it, children run in VS Code's terminals, or headless where there is no window.",
};

async function checkOptional(name: "git" | "tmux", env: Environment): Promise<Outcome> {
  const file = await findProgram(name, env);
  const found = file && (await queryVersion(file, name === "tmux" ? "-V" : "--version", env));
  if (found && isAtLeast(found, oldest[name])) return { state: "ok", message: `${found} at ${file}` };

  const cause = found ? `${file} is version ${found}` : `${name} is not on PATH`;
  const advice = `Install ${name} ${oldest[name]} or later.`;
  return { state: "warning", message: `${cause}. ${withoutProgram[name]} ${advice}` };
}

async function checkGit(project: Project | undefined, env: Environment): Promise<Outcome> {
  const git = await checkOptional("git", env);
  if (git.state !== "ok" || !project || enclosingCheckout(project.root)) return git;

  return {
    state: "warning",
    message: `${project.root} is not a git repository, so children cannot have worktrees. Run "git init" and commit.`,
  };
}

async function checkStore({ project, askHost }: CheckedProject): Promise<Outcome> {
  if (!hasStore(project)) {
    await checkCreatable(project.store);
    return { state: "ok", message: `The first run will create ${project.store}` };
  }

  const { notices } = await askHost();
  return notices.length > 0
    ? { state: "warning", message: notices.join(" ") }
    : { state: "ok", message: project.store };
}

async function checkCreatable(folder: string): Promise<void> {
  try {
    await access(folder, constants.W_OK | constants.X_OK);
  } catch (error) {
    if (!hasCode(error, "ENOENT")) throw unwritableStore(folder, error);
    await checkCreatable(dirname(folder));
  }
}
