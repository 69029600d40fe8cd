import * as vscode from "vscode";
import type { TimingRequest } from "../../api/params.ts";
import { localZone } from "../../api/schedules.ts";
import { messageOf } from "../../base/errors.ts";
import { newId } from "../../base/ids.ts";
import { withTrust } from "../../client/start-run.ts";
import { describeNext, describeSchedule, describeTime } from "../../format/schedules.ts";
import { chooseWorkflow } from "../commands/run.ts";
import { askTrust } from "../commands/start.ts";
import { askText, notificationText, notify, pickText } from "../dialogs.ts";
import type { Row } from "../live-tree.ts";
import type { OpenProject } from "../projects/open-project.ts";
import type { Projects } from "../projects/projects.ts";

const kinds = [
  { field: "every", label: "$(sync) At an interval", prompt: "For example 30m, 6h or 1d." },
  {
    field: "cron",
    label: "$(calendar) By a cron expression",
    prompt: "For example 0 9 * * 1-5. You can add a time zone.",
  },
  {
    field: "at",
    label: "$(watch) Once",
    prompt: "For example +30m, 09:00 or 2030-01-31 09:00. You can add a time zone.",
  },
] as const;

export async function addSchedule(projects: Projects, given: unknown): Promise<void> {
  const chosen = await chooseWorkflow(projects, given);
  const when = chosen && (await askTiming());
  if (!chosen || !when) return;

  const { client, env } = chosen.project;
  const request = { ...chosen.request, id: newId(), when };
  const schedule = await withTrust(client, env, () => client.call("schedule.add", request), askTrust);
  if (!schedule) return;

  await vscode.commands.executeCommand("piLanes.library.focus", { preserveFocus: true });
  void notify("info", `Scheduled the current version of ${schedule.name}: ${describeNext(schedule)}.`);
}

async function askTiming(): Promise<TimingRequest | undefined> {
  const items = kinds.map((kind) => ({ ...kind, description: kind.prompt.replace(/\. .*|\.$/, "") }));
  const kind = await vscode.window.showQuickPick(items, { placeHolder: "When should the workflow run?" });
  if (!kind) return undefined;

  const { nextDue, parseTiming } = await import("../../config/timing.ts");
  const timingRequestOf = (text: string): TimingRequest => {
    const [, time = text, zone = localZone()] =
      /^(.*\S)\s+([A-Za-z]+\/[A-Za-z][\w/+-]*|UTC)\s*$/.exec(text) ?? [];
    return { [kind.field]: time, zone };
  };

  const text = await askText("Schedule", kind.prompt, {
    validateInput(text) {
      try {
        const first = nextDue(parseTiming(timingRequestOf(text), Date.now()), Date.now()) ?? Date.now();
        const message = `The first run starts at ${describeTime(first)}.`;
        return { message, severity: vscode.InputBoxValidationSeverity.Info };
      } catch (error) {
        return text.trim() ? notificationText(messageOf(error)) : kind.prompt;
      }
    },
  });
  return text ? timingRequestOf(text) : undefined;
}

export async function changeSchedule(
  projects: Projects,
  change: "run" | "pause" | "resume" | "remove",
  given: unknown,
): Promise<void> {
  const { project, schedule } = (await chooseSchedule(projects, change, given)) ?? {};
  if (!project || !schedule) return;

  if (change === "remove") {
    const { name } = project.schedules.find(({ id }) => id === schedule) ?? {};
    const question = notificationText(`Remove the schedule ${name}? Its runs are kept.`);
    if (!(await vscode.window.showWarningMessage(question, { modal: true }, "Remove"))) return;
  }
  await project.client.call(`schedule.${change}`, { schedule, id: newId(), env: project.env });
}

async function chooseSchedule(
  projects: Projects,
  change: string,
  given: unknown,
): Promise<{ project: OpenProject; schedule: string } | undefined> {
  const { root, schedule } = (given ?? {}) as Partial<Row>;
  if (root && schedule) return { project: projects.at(root), schedule };

  await projects.connectAll();
  const items = projects.own.flatMap((project) =>
    project.schedules.map((each) => ({
      label: pickText(each.name),
      description: pickText(describeSchedule(each)),
      project,
      schedule: each.id,
    })),
  );
  if (items.length > 0)
    return vscode.window.showQuickPick(items, { placeHolder: `Which schedule do you want to ${change}?` });
  return void notify("info", "There is no schedule yet.", { "Schedule…": ["schedule"] });
}
