import * as vscode from "vscode";
import { questionsOf } from "../api/questions.ts";
import { hasEnded, type PauseCause, type RunView } from "../api/runs.ts";
import { count, joinFacts, nameSome } from "../base/text.ts";
import { childTitle, describeRun, describeUsage, failedChildren } from "../format/runs.ts";
import { type Actions, type Level, notify } from "./dialogs.ts";
import { isResumable } from "./offers.ts";
import type { RunUpdate } from "./projects/open-project.ts";
import type { Projects } from "./projects/projects.ts";
import { targetOf } from "./target.ts";

interface Announcement {
  kind: "question" | "problem" | "end";
  /** Identifies the announcement in a notification that merges several. */
  name: string;
  level: Level;
  text: string;
  actions: Actions;
  isStillOpen?: () => boolean;
}

/** Announcements that arrive within this time of the first one are shown together. */
const gatherMs = 700;

/** The user caused these pauses or learns of them elsewhere. A wait for a window ends when this window connects. */
const unannounced: PauseCause[] = ["escaped", "interrupted", "question", "nested", "backend", "user", "loop"];

/** How a merged notification continues after its count. */
const mergedPhrases = {
  question: "questions wait for an answer",
  problem: "problems need your attention",
  end: "runs or children have finished",
};

/** Notifies the user when a run ends or needs them. Announcements of one kind that arrive together are merged. */
export function announceRuns(projects: Projects): vscode.Disposable {
  const gathered: Announcement[] = [];
  let timer: NodeJS.Timeout | undefined;

  const flush = (): void => {
    timer = undefined;
    const wanted = vscode.workspace.getConfiguration("piLanes").get<string>("notifications");
    const due = gathered
      .splice(0)
      .filter(
        ({ kind, level, isStillOpen }) =>
          (isStillOpen?.() ?? true) && (wanted === "all" || kind !== "end" || level !== "info"),
      );

    for (const group of wanted === "off" ? [] : Map.groupBy(due, ({ kind }) => kind).values()) {
      const { level, text, actions } = group.length === 1 ? (group[0] as Announcement) : merged(group);
      void notify(level, text, actions);
    }
  };

  const watch = projects.onDidChange((update) => {
    if (update) gathered.push(...announcementsOf(update));
    if (gathered.length > 0) timer ??= setTimeout(flush, gatherMs);
  });
  return vscode.Disposable.from(watch, { dispose: () => clearTimeout(timer) });
}

function merged(group: Announcement[]): Pick<Announcement, "level" | "text" | "actions"> {
  const { kind } = group[0] as Announcement;
  const names = group.map(({ name }) => name);
  const level =
    (["error", "warning"] as const).find((each) => group.some((one) => one.level === each)) ?? "info";

  return {
    level,
    text: `${group.length} ${mergedPhrases[kind]}: ${nameSome(names, 5)}.`,
    actions: {
      Answer: kind === "question" && ["answer"],
      Review: group.some(({ actions }) => actions.Review) && ["review"],
      "Show Runs": ["runs.focus"],
    },
  };
}

function announcementsOf(update: RunUpdate): Announcement[] {
  const { run, before } = update;
  if (run.state === before?.state) return [...messagesIn(update), ...resumedIn(update)];

  const isOver = before && hasEnded(run.state) && !wasStopped(run) && !run.parent;
  const stateChange = run.state === "paused" ? pauseOf(update) : isOver ? [endOf(update)] : [];
  return [...messagesIn(update), ...stateChange];
}

/** Stopping a child also fails a script that waits for it. The user who stopped the child expects that. */
function wasStopped({ state, errorCode, children }: RunView): boolean {
  const hasOnlyStops =
    failedChildren({ children }).length === 0 && children.some((child) => child.state === "stopped");
  return state === "stopped" || (errorCode === "child_failed" && hasOnlyStops);
}

function messagesIn({ project, run, before }: RunUpdate): Announcement[] {
  const known = new Set(before?.children.flatMap(({ messages }) => messages.map(({ id }) => id)));

  return run.children.flatMap((child) =>
    child.messages.flatMap(({ id, reason, message, isOpen }): Announcement | [] => {
      const isAlarm = reason === "needs_attention" && !hasEnded(child.state);
      if (known.has(id) || !(isOpen || isAlarm)) return [];

      const name = childTitle(child);
      const target = targetOf({ project, run, child });
      if (isAlarm) {
        const isLooping = child.isPausing || child.pause?.cause === "loop";
        const actions: Actions = {
          "Open Terminal": child.pid !== undefined && ["openTerminal", target],
          Steer: ["steer", target],
          Resume: isLooping && ["resume", target],
          Stop: ["stop", target],
        };
        const alarm = `${name} needs attention`;
        return { kind: "problem", name: alarm, level: "warning", text: `${alarm}. ${message}`, actions };
      }

      return {
        kind: "question",
        name,
        level: "info",
        text: `${name} asks: ${message}`,
        actions: { Answer: ["answer", { ...target, question: id }], "Show Board": ["showBoard", target] },
        isStillOpen: () =>
          project.run(run.id)?.children.some((each) => questionsOf(each).some((open) => open.id === id)) ??
          false,
      };
    }),
  );
}

/** Announces children that ended after a resume or a review, because no run ends to announce them. */
function resumedIn({ project, run, before }: RunUpdate): Announcement[] {
  const wasRunning = new Set(before?.children.filter(({ state }) => !hasEnded(state)).map(({ key }) => key));

  return run.children.flatMap((child): Announcement | [] => {
    const isRevised = child.handoff?.isRevised;
    if (!wasRunning.has(child.key) || !hasEnded(child.state) || child.state === "stopped") return [];
    if (!isRevised && !hasEnded(run.state)) return [];

    const target = targetOf({ project, run, child });
    const success = isRevised ? "has revised its handoff." : "has answered.";
    return {
      kind: "end",
      name: `${childTitle(child)} (${child.state})`,
      level: child.error ? "warning" : "info",
      text: `${childTitle(child)} ${child.error ? `failed. ${child.error}` : success}`,
      actions: {
        "Show What Changed": isRevised && ["reviewRevision", target],
        "Show Answer": !child.error && ["showResult", target],
      },
    };
  });
}

function pauseOf({ project, run }: RunUpdate): Announcement[] {
  const paused = run.children.flatMap((child) => (child.pause ? [{ child, cause: child.pause.cause }] : []));
  const child = paused.find(({ cause }) => !unannounced.includes(cause))?.child;
  const isLimited = run.reachedLimit !== undefined;
  if (paused.length > 0 && !child && !isLimited) return [];

  // One spending limit can pause several nested runs. Only the run that owns the limit announces the pause.
  if (isLimited && run.reachedLimit?.run !== run.id) return [];

  const cause = isLimited
    ? `The run has reached its spending limit, at ${joinFacts(...describeUsage(run.usage))}.`
    : child
      ? `${childTitle(child)}: ${child.pause?.message}`
      : run.notices.at(-1);
  const actions: Actions = {
    "Open Terminal": !isLimited &&
      child?.pid !== undefined && ["openTerminal", targetOf({ project, run, child })],
    "Raise Limit…": isLimited && ["raiseLimit", targetOf({ project, run })],
    Resume: child?.pause?.cause !== "prompt" && !isLimited && ["resume", targetOf({ project, run })],
  };
  const name = `${run.name} is paused`;
  return [{ kind: "problem", name, level: "warning", text: `${name}. ${cause}`, actions }];
}

function endOf({ project, run }: RunUpdate): Announcement {
  const target = targetOf({ project, run });
  const [failed] = failedChildren(run);
  const handoffs = run.children.flatMap(({ handoff }) => (handoff?.state === "ready" ? handoff : []));
  const marked = handoffs.filter(({ objection }) => objection).length;
  const ready = handoffs.length;
  const isDirty = run.errorCode === "dirty_checkout";

  const summary = run.error
    ? `${run.name} failed. ${run.error}`
    : `${run.name} (${describeRun(run, Date.now())}).`;
  const detail = [
    !run.error && failed?.error,
    ready > 0 &&
      `It has ${count(ready, "handoff")} to review${marked > 0 ? ` (${marked} not ready to apply)` : ""}.`,
  ];

  return {
    kind: "end",
    name: `${run.name} (${run.error || !failed ? run.state : "with a failed child"})`,
    level: run.error ? "error" : failed ? "warning" : "info",
    text: [summary, ...detail].filter(Boolean).join(" "),
    actions: {
      Review: ready > 0 && ["review", target],
      "Show Result": ready === 0 && !run.error && ["showResult", target],
      "Retry from a Snapshot": isDirty && ["retry", { ...target, snapshot: true }],
      Resume: isResumable(run) && ["resume", target],
      Retry: !isDirty && (run.error !== undefined || failed !== undefined) && ["retry", target],
    },
  };
}
