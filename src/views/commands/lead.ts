import { randomUUID } from "node:crypto";
import { existsSync } from "node:fs";
import { readFile } from "node:fs/promises";
import * as vscode from "vscode";
import { findPi } from "../../checks/programs.ts";
import { ifMissing } from "../../protocol/errors.ts";
import type { Lead, ProcessIdentity } from "../../protocol/params.ts";
import { lineageOf, liveness } from "../../protocol/processes.ts";
import { type LeadPresence, leadFile } from "../../protocol/project.ts";
import { runtimeFile } from "../../protocol/runtime.ts";
import type { OpenProject } from "../projects/open-project.ts";
import type { Projects } from "../projects/projects.ts";
import { chooseSubject } from "../target.ts";
import type { Terminals } from "../terminals.ts";

export async function newLead(projects: Projects): Promise<void> {
  const project = await projects.choose();
  if (!project) return;

  await Promise.all([
    projects.use(),
    vscode.commands.executeCommand("piLanes.runs.focus", { preserveFocus: true }),
  ]);
  // With its id on the command line, a terminal that VS Code revives opens the same conversation.
  await openPi(project, ["--session-id", randomUUID()]);
}

/** Shows the terminal of a run's lead, or opens its session again if no pi has it. */
export async function openLead(projects: Projects, terminals: Terminals, given: unknown): Promise<void> {
  const subject = await chooseSubject(projects, given, {
    prompt: "Open the lead of which run?",
    otherwise: "No lead has started a run yet.",
    run: ({ lead }) => lead !== undefined,
  });
  const lead = subject?.run.lead;
  if (!subject || !lead) return;

  const pi = await livePi(subject.project, lead);
  if (pi)
    return terminals.showHolder(
      await lineageOf(pi.pid),
      `That lead is open in a terminal outside this window (pid ${pi.pid}).`,
    );

  const { id, sessionFile = "" } = lead;
  await openPi(subject.project, existsSync(sessionFile) ? ["--session", sessionFile] : ["--session-id", id]);
}

async function livePi({ project }: OpenProject, { id }: Lead): Promise<ProcessIdentity | undefined> {
  const text = await readFile(leadFile(project.store, id), "utf8").catch(ifMissing);
  const pi = text ? (JSON.parse(text) as LeadPresence).pi : undefined;
  return pi && (await liveness(pi)) !== "dead" ? pi : undefined;
}

async function openPi(project: OpenProject, args: string[]): Promise<void> {
  const pi = await findPi(project.env);

  const terminal = vscode.window.createTerminal({
    name: "Lead",
    shellPath: pi,
    shellArgs: ["--extension", runtimeFile(project.runtime(), "lead-entry.mjs"), ...args],
    // VS Code saves these to disk, so they hold no secret.
    env: { ...project.extraEnvironment, PI_LANES_PI: pi, PATH: project.env.PATH },
    cwd: project.folder,
    // A conversation needs more room than the panel has.
    location: vscode.TerminalLocation.Editor,
    iconPath: new vscode.ThemeIcon("comment-discussion"),
  });

  // In an editor, it cannot take the focus until it has started.
  await terminal.processId;
  terminal.show();
}
