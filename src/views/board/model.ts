import { isReviewable } from "../../api/handoffs.ts";
import { questionsIn, questionsOf } from "../../api/questions.ts";
import { type ChildView, hasEnded, hasSettled, type Interval, type RunView } from "../../api/runs.ts";
import { describeDuration, joinFacts, oneLine, plainText } from "../../base/text.ts";
import {
  childTitle,
  describeChild,
  describeHandoff,
  describeRestore,
  describeRun,
  describeUsage,
  describeWait,
  explainWait,
  isCompleteWithGaps,
} from "../../format/runs.ts";
import { isAtLimit, isPausable, isResumable } from "../offers.ts";
import type { BoardModel, Button, ChildModel, Look, Place, StageModel } from "./messages.ts";

// Pure functions that compute what the board shows.

const maxStages = 200;
const maxTicks = 5;
/** The possible distances between ticks, in seconds. */
const tickSteps = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21_600, 43_200, 86_400];

const intervalWords: Record<Interval["kind"], string> = {
  queued: "Queued",
  working: "Working",
  waiting: "Waiting",
  gate: "At its gate",
};

export interface BoardChild {
  run: RunView;
  child: ChildView;
  depth: number;
  /** The child of the board's own run in which this child is nested, or this child itself. */
  top: ChildView;
}

/** Returns the run's children. Each child is followed by the children of the runs that it started. */
export function stagesOf(run: RunView, all: RunView[]): BoardChild[] {
  const nested = Map.groupBy(
    all.filter(({ parent }) => parent).sort((a, b) => a.startedAt - b.startedAt),
    ({ parent }) => `${parent?.run}/${parent?.key}`,
  );
  const within = (owner: RunView, depth: number, above?: ChildView): BoardChild[] =>
    owner.children.flatMap((child) => [
      { run: owner, child, depth, top: above ?? child },
      ...(nested.get(`${owner.id}/${child.key}`) ?? []).flatMap((each) =>
        within(each, depth + 1, above ?? child),
      ),
    ]);
  return within(run, 0);
}

export function isAt({ run, child }: BoardChild, place: Place | undefined): boolean {
  return run.id === place?.run && child.key === place.key;
}

function lookOf(child: ChildView): Look {
  if (child.verdict === "blocked") return "failed";
  if (child.waiting) return "throttled";
  return questionsOf(child).length > 0 ? "asking" : child.needsAttention ? "silent" : child.state;
}

const urgency: Look[] = [
  "asking",
  "silent",
  "paused",
  "failed",
  "running",
  "throttled",
  "pending",
  "stopped",
  "complete",
];

export function byUrgency(stages: BoardChild[]): BoardChild[] {
  return stages.toSorted((a, b) => urgency.indexOf(lookOf(a.child)) - urgency.indexOf(lookOf(b.child)));
}

export function boardOf(
  root: string,
  run: RunView,
  stages: BoardChild[],
  selected: Place | undefined,
  now: number,
): BoardModel {
  const ends = stages.map(({ child }) => child.endedAt ?? now);
  const end = ends.reduce(
    (latest, each) => Math.max(latest, each),
    hasSettled(run) ? (run.endedAt ?? now) : now,
  );
  const axis = new Axis(run.startedAt, end);

  const kept = new Set(stages.length > maxStages ? byUrgency(stages).slice(0, maxStages) : stages);
  const shown = stages.filter((stage) => kept.has(stage) || isAt(stage, selected));
  const lanes = Map.groupBy(shown, ({ top }) => (top.stageOf ? `lane ${top.stageOf}` : top.key));
  const chosen = stages.find((stage) => isAt(stage, selected));
  const asks = questionsIn(run).length > 0;

  return {
    address: { root, run: run.id },
    title: oneLine(run.name),
    look: run.state === "paused" && asks ? "asking" : isCompleteWithGaps(run) ? "silent" : run.state,
    facts: describeRun(run, now),
    remarks: remarksOf(run.error, run.notices),
    buttons: buttonsOf({
      raiseLimit: isAtLimit(run),
      resume: isResumable(run) && !isAtLimit(run),
      pause: isPausable(run),
      stop: !hasEnded(run.state),
      showResult: run.state === "complete" || run.state === "failed",
      retry: hasEnded(run.state),
    }),
    ticks: axis.ticks(),
    lanes: [...lanes].map(([id, own]) => ({
      id,
      title: own[0]?.top.stageOf,
      stages: own.map((stage) => stageOf(stage, axis, now)),
    })),
    more:
      shown.length < stages.length
        ? `${stages.length - shown.length} more children are in the Runs view.`
        : undefined,
    selected: chosen && childOf(chosen, now),
  };
}

class Axis {
  private readonly start: number;
  private readonly spanMs: number;

  constructor(start: number, end: number) {
    this.start = start;
    this.spanMs = Math.max(1000, end - start);
  }

  at(time: number): number {
    return Math.min(1, Math.max(0, (time - this.start) / this.spanMs));
  }

  ticks(): BoardModel["ticks"] {
    const least = this.spanMs / 1000 / maxTicks;
    const stepMs = 1000 * (tickSteps.find((step) => step >= least) ?? Math.ceil(least / 86_400) * 86_400);

    return Array.from({ length: Math.ceil((0.9 * this.spanMs) / stepMs) }, (_, index) => ({
      left: this.at(this.start + index * stepMs),
      label: describeDuration(index * stepMs).replace(/ 0[sm]$/, ""),
    }));
  }
}

function stageOf({ run, child, depth }: BoardChild, axis: Axis, now: number): StageModel {
  const { key, label, stageOf: lane, startedAt, endedAt, intervals, restores, usage } = child;
  const [tokens, cost] = describeUsage(usage);

  return {
    run: run.id,
    key,
    title: lane && !label ? key.slice(lane.length + 1) : childTitle(child),
    look: lookOf(child),
    status: joinFacts(statusOf(child), restores.length > 0 && "restored"),
    depth,
    duration: startedAt === undefined ? "" : describeDuration((endedAt ?? now) - startedAt),
    cost: cost || tokens || "",
    bars: intervals.map(({ kind, from, to = now }) => ({
      kind,
      left: axis.at(from),
      width: axis.at(to) - axis.at(from),
      words: `${intervalWords[kind]} for ${describeDuration(to - from)}`,
    })),
    restores: restores.map(({ at, reason }) => ({
      left: axis.at(at),
      words: `Restored: ${oneLine(reason)}`,
    })),
  };
}

function statusOf(child: ChildView): string {
  const { state, tool, gate, verdict, reusedFrom } = child;
  const words: Partial<Record<Look, string>> = {
    asking: "asks a question",
    silent: "needs attention",
    pending: "queued",
  };

  if (child.waiting) return describeWait(child.waiting);
  if (child.isSuperseded) return "superseded";
  if (child.isPausing) return "pausing";
  if (reusedFrom && child.attempt === 0) return "reused";
  if (gate && gate.state !== "passed") return `gate ${gate.state}`;
  return words[lookOf(child)] ?? (tool ? oneLine(tool, 24) : (verdict ?? state));
}

function childOf({ run, child }: BoardChild, now: number): ChildModel {
  const { state, pid, handoff, pause, error, restores, messages, needsAttention } = child;
  const [question] = questionsOf(child);
  const alarm = needsAttention && messages.findLast(({ reason }) => reason === "needs_attention");
  const restored = restores.slice(-1).map(describeRestore);

  return {
    run: run.id,
    key: child.key,
    title: childTitle(child),
    look: lookOf(child),
    facts: joinFacts(
      describeChild(child, now),
      handoff && handoff.state !== "pending" && describeHandoff(handoff),
    ),
    remarks: remarksOf(error, [
      ...(pause && !question ? [pause.message] : []),
      ...(child.waiting ? [explainWait(child.waiting)] : []),
      ...(alarm ? [alarm.message] : []),
      ...restored,
    ]),
    buttons: buttonsOf({
      openTerminal: pid !== undefined,
      review: handoff !== undefined && isReviewable(handoff),
      resume:
        (state === "paused" && !question) || state === "failed" || state === "stopped" || child.isPausing,
      pause: isPausable(child) && !run.isUnattended,
      stop: !hasEnded(state),
    }),
    question: question && {
      id: question.id,
      message: plainText(question.message),
      form: question.form?.map((field) => ({
        ...field,
        question: plainText(field.question),
        options: field.options?.map(plainText),
      })),
    },
    takes: messageEffect(child),
  };
}

function messageEffect({ state, gate, attempt, reusedFrom, continuedFrom }: ChildView): ChildModel["takes"] {
  if (!hasEnded(state)) return gate ? undefined : "steer";
  return attempt > 0 || reusedFrom || continuedFrom ? "resume" : undefined;
}

type Remark = BoardModel["remarks"][number];

function remarksOf(error: string | undefined, warnings: string[]): Remark[] {
  const remark = (level: Remark["level"], text: string): Remark => ({
    level,
    text: plainText(text.slice(0, 2000)),
  });
  return [...(error ? [remark("error", error)] : []), ...warnings.map((text) => remark("warning", text))];
}

const buttons: Record<Button["command"], [title: string, icon: string]> = {
  openTerminal: ["Open Terminal", "terminal"],
  review: ["Review", "diff-multiple"],
  showResult: ["Show Result", "output"],
  pause: ["Pause", "debug-pause"],
  raiseLimit: ["Raise Limit…", "credit-card"],
  resume: ["Resume", "debug-continue"],
  retry: ["Retry", "debug-restart"],
  stop: ["Stop", "debug-stop"],
};

function buttonsOf(offered: Partial<Record<Button["command"], boolean>>): Button[] {
  return (Object.keys(offered) as Button["command"][])
    .filter((command) => offered[command])
    .map((command) => ({ command, title: buttons[command][0], icon: buttons[command][1] }));
}
