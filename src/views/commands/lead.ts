import { randomUUID } from "node:crypto";
import { existsSync } from "node:fs";
import { readFile } from "node:fs/promises";
import * as vscode from "vscode";
import { type LeadView, roleText, roleVariable } from "../../api/leads.ts";
import type { Lead } from "../../api/params.ts";
import { ifMissing } from "../../base/errors.ts";
import { newId } from "../../base/ids.ts";
import { oneLine } from "../../base/text.ts";
import { describeDelivery, describeLead } from "../../format/leads.ts";
import { findPi } from "../../pi-support/program.ts";
import { listAncestorPids, liveness, type ProcessIdentity } from "../../platform/processes.ts";
import { type LeadPresence, leadFile } from "../../platform/project.ts";
import { runtimeFile } from "../../platform/runtime.ts";
import { askText, notify, pickText } from "../dialogs.ts";
import type { Row } from "../live-tree.ts";
import type { OpenProject } from "../projects/open-project.ts";
import type { Projects } from "../projects/projects.ts";
import type { Terminals } from "../terminals.ts";

interface ProjectLead {
  project: OpenProject;
  /** A lead that has a role is a full `LeadView`. */
  lead: Lead & Partial<LeadView>;
}

const roleChoices = {
  main: "Owns a piece of work, and may open another main",
  "main coordinator": "Splits requests among the leads",
  "main integrator": "Merges finished handoffs",
  "main standing": "Stays open and handles requests as they arrive",
  member: "Does its own work, and reports to a main",
};

export async function newLead(projects: Projects, role?: string): Promise<void> {
  const project = await projects.choose();
  if (!project) return;

  await Promise.all([
    projects.connectAll(),
    vscode.commands.executeCommand("piLanes.runs.focus", { preserveFocus: true }),
  ]);
  // The session id is on the command line, so a terminal that VS Code revives opens the same conversation.
  await openPi(project, ["--session-id", randomUUID()], role);
}

export async function newLeadWithRole(projects: Projects): Promise<void> {
  const items = Object.entries(roleChoices).map(([label, description]) => ({ label, description }));
  const picked = await vscode.window.showQuickPick(items, {
    placeHolder: "Which role should the lead have?",
  });
  if (picked) await newLead(projects, picked.label);
}

/** Shows a lead's terminal. If no pi process has the lead's session open, it starts one. */
export async function openLead(projects: Projects, terminals: Terminals, given: unknown): Promise<void> {
  const { project, lead } = (await chooseLead(projects, given, "Open which lead?", () => true)) ?? {};
  if (!project || !lead) return;

  const pid = lead.pid ?? (await findLivePi(project, lead))?.pid;
  if (pid && lead.backend) {
    const access = await project.client.call("leads.terminal", { lead: lead.id });
    return terminals.enter(access, oneLine(lead.title, 40));
  }
  if (pid) {
    const notFound = `That lead is open in a terminal outside this window (pid ${pid}). Switch to that terminal.`;
    return terminals.showByPid(await listAncestorPids(pid), notFound);
  }

  const { id, sessionFile = "", role, duty } = lead;
  const args = existsSync(sessionFile) ? ["--session", sessionFile] : ["--session-id", id];
  await openPi(project, args, role && roleText({ role, duty }));
}

export async function messageLead(projects: Projects, given: unknown): Promise<void> {
  const known = await chooseLead(projects, given, "Send a message to which lead?", ({ role }) => role);
  if (known) await send(known.project, known.lead);
}

export async function broadcast(projects: Projects): Promise<void> {
  const project = await projects.choose();
  if (project) await send(project);
}

export async function closeMain(projects: Projects, given: unknown): Promise<void> {
  const known = await chooseLead(projects, given, "Close which main?", ({ openedBy }) => openedBy);
  await known?.project.client.call("leads.close", { lead: known.lead.id });
}

async function send({ client }: OpenProject, lead?: Lead): Promise<void> {
  const title = lead ? `Message to ${pickText(lead.title)}` : "Message to every live lead that has a role";
  const text = await askText(title);
  if (!text?.trim()) return;

  const recipients = await client.call("leads.send", { id: newId(), to: lead?.id, text });
  vscode.window.setStatusBarMessage(describeDelivery(recipients), 8000);
}

/** Returns the lead of the row or run that the command received. Otherwise it asks the user to pick a lead. */
async function chooseLead(
  projects: Projects,
  given: unknown,
  placeHolder: string,
  fits: (lead: ProjectLead["lead"]) => unknown,
): Promise<ProjectLead | undefined> {
  await projects.connectAll();
  const all = projects.all.flatMap((project) => {
    const leads = [...project.runs.toReversed().flatMap(({ lead }) => lead ?? []), ...project.leads];
    return [...new Map(leads.map((lead) => [lead.id, lead])).values()].map(
      (lead): ProjectLead => ({ project, lead }),
    );
  });

  const { root, run = "", lead: id } = (given ?? {}) as Partial<Row>;
  const wantedId = root && (id ?? projects.at(root).run(run)?.lead?.id);
  if (wantedId) return all.find(({ project, lead }) => project.project.root === root && lead.id === wantedId);

  const items = all
    .filter(({ lead }) => fits(lead))
    .map((known) => ({
      label: pickText(known.lead.title),
      description: known.lead.role && describeLead(known.lead as LeadView),
      known,
    }));
  if (items.length > 0) return (await vscode.window.showQuickPick(items.reverse(), { placeHolder }))?.known;
  return void notify("info", "There is no lead for this command yet.", {
    "New Lead with a Role…": ["newLeadWithRole"],
  });
}

async function findLivePi({ project }: OpenProject, { id }: Lead): Promise<ProcessIdentity | undefined> {
  const text = await readFile(leadFile(project.store, id), "utf8").catch(ifMissing);
  const pi = text ? (JSON.parse(text) as LeadPresence).pi : undefined;
  return pi && (await liveness(pi)) !== "dead" ? pi : undefined;
}

async function openPi(project: OpenProject, args: string[], role?: string): Promise<void> {
  const pi = await findPi(project.env);

  const terminal = vscode.window.createTerminal({
    name: "Lead",
    shellPath: pi,
    shellArgs: ["--extension", runtimeFile(project.runtime(), "lead-entry.mjs"), ...args],
    // VS Code saves these variables to disk, so they must not contain a secret.
    env: {
      ...project.extraEnvironment,
      PI_LANES_PI: pi,
      PATH: project.env.PATH,
      [roleVariable]: role ?? null,
      // VS Code may have been started from a Herdr pane, but this terminal is not that pane.
      HERDR_ENV: null,
    },
    cwd: project.folder,
    // A conversation needs more room than the panel has.
    location: vscode.TerminalLocation.Editor,
    iconPath: new vscode.ThemeIcon("comment-discussion"),
  });

  // A terminal in the editor area cannot take the focus until its process has started.
  await terminal.processId;
  terminal.show();
}
