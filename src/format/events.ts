import { type ChildMessage, isQuestion, questionText } from "../api/questions.ts";
import {
  applyChange,
  type ChildView,
  hasEnded,
  type RunChange,
  type RunView,
  type ScriptLog,
} from "../api/runs.ts";
import { joinFacts, nameSome, oneLine, plainText } from "../base/text.ts";
import { describeChild, describeHandoff, describeRun, explainWait, failedChildren } from "./runs.ts";

interface RunEvent {
  /** A `step` is also visible in the tree of the run. A `remark` is visible only as this event. */
  kind: "step" | "remark";
  text: string;
}

/** A client's copy of one run. It turns each change into events. */
export class RunMirror {
  view: RunView;
  private logLines = 0;
  private isNew = true;

  constructor(first: RunChange) {
    this.view = applyChange(undefined, { ...first, children: [], notices: [] });
  }

  /** Applies a change and returns its events. A new host sends everything again, so only differences count. */
  apply(change: RunChange): RunEvent[] {
    const before = this.view;
    const known = new Map(before.children.map((child) => [child.key, child]));
    this.view = applyChange(before, change);

    const lines = change.log.lines.slice(Math.max(0, this.logLines - change.log.from));
    this.logLines += lines.length;

    const isNew = this.isNew ? !hasEnded(change.state) : change.state !== before.state;
    this.isNew = false;

    return [
      ...change.notices.filter((notice) => !before.notices.includes(notice)).map(remark),
      ...(isNew && !hasEnded(change.state) ? [step(`${change.name} (${change.id}) ${change.state}`)] : []),
      ...change.children.flatMap((child) => childEvents(known.get(child.key), child)),
      ...lines.map((line) => remark(describeLog(line))),
    ];
  }
}

function step(text: string): RunEvent {
  return { kind: "step", text: oneLine(text, 1000) };
}

function remark(text: string): RunEvent {
  return { kind: "remark", text: plainText(text) };
}

export function describeLog(line: ScriptLog): string {
  return line.kind === "emit" ? `emit: ${JSON.stringify(line.value)}` : `${line.level}: ${line.text}`;
}

function messageEvent(key: string, message: ChildMessage): RunEvent {
  return remark(
    isQuestion(message)
      ? `${key} asks: ${questionText(message)}\nTo answer: pi-lanes answer ${message.id} "…"`
      : `${key}: ${message.message}`,
  );
}

function childEvents(before: ChildView | undefined, child: ChildView): RunEvent[] {
  const { key, state, tool, handoff, pause, waiting } = child;
  const events = child.restores
    .slice(before?.restores.length)
    .map(({ reason }) => remark(`${key} restored: ${reason}`));

  if (state !== before?.state) {
    const outcome = handoff && hasEnded(state) && describeHandoff(handoff);
    events.push(
      step(`${key} ${joinFacts(state, describeChild({ ...child, tool: undefined }, Date.now()), outcome)}`),
    );
  }
  if (handoff?.setupLogPath && !before?.handoff?.setupLogPath && !hasEnded(state))
    events.push(remark(`${key} sets up its worktree. The output is in ${handoff.setupLogPath}`));
  if (child.gate?.state === "running" && before?.gate?.state !== "running")
    events.push(step(`${key} runs its gate: ${child.gate.command}`));
  if (tool && tool !== before?.tool) events.push(step(`${key} calls ${tool}`));
  if (pause && pause.cause !== before?.pause?.cause && !["question", "nested"].includes(pause.cause))
    events.push(remark(`${key} is paused. ${pause.message}`));

  // In a long outage, each child gets every new retry time. The tree shows those times, so we report only the first.
  if (waiting && (!before?.waiting || (waiting.until && !before.waiting.until && state === "running")))
    events.push(step(`${key}: ${explainWait(waiting)}`));

  const added = child.messages.filter(({ id }) => !before?.messages.some((each) => each.id === id));
  const unanswered = added.filter((each) => each.isOpen || !isQuestion(each));
  events.push(...unanswered.map((each) => messageEvent(key, each)));

  const notes = handoff?.notes.filter((note) => !before?.handoff?.notes.includes(note)) ?? [];
  return [...events, ...notes.map((note) => remark(`${key}: ${note}`))];
}

/** Describes how a run ended: each error once, and then a summary line. */
export function describeEnd(run: RunView): string[] {
  const failures = failedChildren(run).filter(({ error = "" }) => !run.error?.includes(error));
  const finishedSince = run.children
    .filter(({ state, endedAt = 0 }) => state === "complete" && endedAt > (run.endedAt ?? Infinity))
    .map(({ key }) => key);
  const byError = Map.groupBy(failures, ({ error }) => error);
  const retryAdvice = `${nameSome(finishedSince)} finished after the run failed. To continue from there: pi-lanes retry ${run.id}`;

  return [
    ...[...byError].map(([error, children]) => `${children.map(({ key }) => key).join(", ")}: ${error}`),
    ...(run.error ? [run.error] : []),
    ...(run.state === "failed" && finishedSince.length > 0 ? [retryAdvice] : []),
    `${oneLine(run.name)} (${run.id}) ${describeRun(run, Date.now())}`,
  ].map(plainText);
}
