import type { Library } from "../../api/methods.ts";
import type { ScheduleView } from "../../api/schedules.ts";
import { joinFacts, lines } from "../../base/text.ts";
import { describeLast, describeNext, describeTiming } from "../../format/schedules.ts";
import { type Row, stateIcons, warningIcon } from "../live-tree.ts";
import type { OpenProject } from "../projects/open-project.ts";
import type { Projects } from "../projects/projects.ts";
import type { Libraries } from "./libraries.ts";

/** The file that a row of the Library represents. */
export interface LibraryItem {
  kind: "workflow" | "template" | "agent";
  name: string;
  path: string;
  isPackaged: boolean;
}

export function libraryItemOf(given: unknown): LibraryItem | undefined {
  return (given as Row | undefined)?.item;
}

type Listed = Omit<LibraryItem, "kind"> & { description: string; problem?: string };

const groups = {
  workflow: { label: "Workflows", icon: "type-hierarchy-sub" },
  template: { label: "Prompt Templates", icon: "note" },
  agent: { label: "Agents", icon: "hubot" },
};

/** Builds the Library tree. If there are several projects, each gets its own top row. */
export function libraryRows({ own: all }: Projects, libraries: Libraries): Row[] {
  return all.flatMap((project) => {
    const { root } = project.project;
    const { library, problem } = libraries.of(project);
    const problemRows: Row[] = problem
      ? [{ id: `${root}#problem`, label: problem, tooltip: problem, icon: stateIcons.failed }]
      : [];
    const files = library ? groupRows(project, library) : [];
    // Schedules start runs automatically, so the user should see them without scrolling.
    const sections =
      project.schedules.length > 0 ? [schedulesRow(project), ...files] : [...files, schedulesRow(project)];
    const rows = [...problemRows, ...(library ? sections : [])];

    return all.length === 1
      ? rows
      : [{ id: root, label: project.name, icon: ["root-folder"], children: rows }];
  });
}

function groupRows({ project: { root } }: OpenProject, { workflows, templates, agents }: Library): Row[] {
  const listed: Record<LibraryItem["kind"], Listed[]> = {
    workflow: workflows,
    template: templates.map((each) => ({ ...each, isPackaged: false })),
    agent: agents.map((each) => ({ ...each, path: each.file, isPackaged: each.source === "packaged" })),
  };

  return (Object.keys(groups) as LibraryItem["kind"][]).map((kind): Row => {
    const [own = [], packaged = []] = [false, true].map((wantsPackaged) =>
      listed[kind]
        .filter(({ isPackaged }) => isPackaged === wantsPackaged)
        .map((each) => itemRow(root, kind, each)),
    );
    const id = `${root}#${kind}`;
    const packagedRow: Row = {
      id: `${id}#packaged`,
      label: `Packaged ${kind}s`,
      icon: ["package"],
      description: `${packaged.length}`,
      children: packaged,
    };

    return {
      root,
      id,
      label: groups[kind].label,
      description: own.length + packaged.length === 0 ? "none yet" : undefined,
      traits: [`${kind}s`],
      isExpanded: true,
      children: packaged.length > 0 ? [...own, packagedRow] : own,
    };
  });
}

function itemRow(
  root: string,
  kind: LibraryItem["kind"],
  { name, path, isPackaged, description, problem }: Listed,
): Row {
  return {
    root,
    id: `${root}#${path}`,
    item: { kind, name, path, isPackaged },
    label: name,
    description: problem ?? description,
    tooltip: lines(
      `${name}: ${joinFacts(kind, isPackaged && "packaged")}`,
      description,
      problem,
      !isPackaged && path,
    ),
    icon: problem ? warningIcon : [groups[kind].icon],
    // An agent with a problem stays runnable. If the project is not trusted yet, running the agent asks for trust.
    traits: [
      "libraryItem",
      kind === "workflow" && "schedulable",
      (!problem || kind === "agent") && "runnable",
    ],
    command: "piLanes.library.open",
  };
}

function schedulesRow({ project: { root }, schedules }: OpenProject): Row {
  return {
    root,
    id: `${root}#schedules`,
    label: "Schedules",
    description: schedules.length === 0 ? "none yet" : undefined,
    traits: ["schedules"],
    isExpanded: true,
    children: schedules.map((schedule) => scheduleRow(root, schedule)),
  };
}

function scheduleRow(root: string, schedule: ScheduleView): Row {
  const { id, name, state, timing, last, scriptPath } = schedule;
  const hasFailed = last?.state === "failed" || last?.state === "refused";

  return {
    root,
    schedule: id,
    id: `${root}#${id}`,
    label: name,
    description: joinFacts(describeNext(schedule), describeLast(schedule)),
    tooltip: lines(
      `${name}: schedule, ${describeTiming(timing)}`,
      describeNext(schedule),
      describeLast(schedule),
      last?.error,
      scriptPath && `It runs a copy of ${scriptPath}, made when the schedule was created.`,
    ),
    icon: hasFailed ? warningIcon : state === "paused" ? stateIcons.paused : ["watch"],
    traits: ["schedule", "libraryItem", state === "active" && "pausable", state === "paused" && "unpausable"],
    command: "piLanes.library.open",
  };
}
