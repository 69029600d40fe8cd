import { posix } from "node:path";
import {
  awaitsDecision,
  type ChangedFile,
  type HandoffView,
  isHiddenHandoff,
  isReviewable,
  overlapsOf,
  pathsOf,
} from "../../api/handoffs.ts";
import { hasEnded } from "../../api/runs.ts";
import { count, joinFacts, lines, nameSome } from "../../base/text.ts";
import { describeHandoff, handoffTitle } from "../../format/runs.ts";
import { type Icon, type Row, warningIcon } from "../live-tree.ts";
import type { Projects } from "../projects/projects.ts";
import { type ChildSubject, targetOf } from "../target.ts";
import type { HandoffChanges } from "./changes.ts";
import { trainRows } from "./train-rows.ts";

/** A handoff's row lists at most this many files. The review shows all of them. */
const maxFileRows = 200;

const fileIcons: Record<ChangedFile["status"], Icon> = {
  added: ["diff-added", "gitDecoration.addedResourceForeground"],
  modified: ["diff-modified", "gitDecoration.modifiedResourceForeground"],
  deleted: ["diff-removed", "gitDecoration.deletedResourceForeground"],
  renamed: ["diff-renamed", "gitDecoration.renamedResourceForeground"],
};

/** Builds the Handoffs tree: merge trains, then handoffs. A reused child's handoff appears under its original run. */
export function handoffRows({ all }: Projects, changes: HandoffChanges): Row[] {
  const waiting = all.map((project) => {
    const subjects = project.runs
      .flatMap((run) => run.children.map((child) => ({ project, run, child })))
      .filter(({ run, child }) => child.handoff?.run === run.id && isListed(child.handoff));

    const files = new Map(subjects.map((subject) => [subject, changes.of(subject) ?? []]));
    const overlaps = overlapsOf(files);
    return [...files].map(([subject, own]) => handoffRow(subject, own, overlaps));
  });
  return [...all.flatMap(trainRows), ...waiting.flat()];
}

/** The handoff of a running child is listed as soon as there is something to review. */
function isListed(handoff: HandoffView): boolean {
  return awaitsDecision(handoff) || (handoff.state === "pending" && isReviewable(handoff));
}

function handoffRow(subject: ChildSubject, files: ChangedFile[], overlaps: Map<string, ChildSubject[]>): Row {
  const { run, child } = subject;
  const handoff = child.handoff as HandoffView;
  const { state, comments, notes } = handoff;
  const othersIn = (file: ChangedFile): string[] => [
    ...new Set(
      pathsOf(file)
        .flatMap((path) => overlaps.get(path) ?? [])
        .filter((other) => other !== subject)
        .map((other) => handoffTitle(other.child)),
    ),
  ];

  const shared = files.filter((file) => othersIn(file).length > 0);
  const others = [...new Set(shared.flatMap(othersIn))];
  const facts = joinFacts(
    describeHandoff(handoff),
    comments.length > 0 && `${count(comments.length, "comment")} to send`,
    handoff.isRevised && state === "ready" && "revised",
    shared.length > 0 && `overlaps ${nameSome(others, 2)}`,
    hasEnded(child.state) && child.state !== "complete" && `child ${child.state}`,
    child.gate && !handoff.objection && !handoff.caution && `gate ${child.gate.state}`,
    handoff.isKept && "worktree kept",
    run.name,
  );

  const waitingIcon: Icon =
    notes.length > 0 || handoff.objection ? warningIcon : ["git-pull-request", "charts.green"];
  const fileRows = files.slice(0, maxFileRows).map((file) => fileRow(subject, file, othersIn(file)));
  return {
    ...targetOf(subject),
    id: `${run.id}/${child.key}`,
    label: handoffTitle(child),
    description: facts,
    tooltip: lines(
      `${handoffTitle(child)}: ${facts}`,
      shared.length > 0 && `Also changed by other handoffs: ${nameSome(shared.map(({ path }) => path))}`,
      ...notes,
      handoff.worktreePath,
    ),
    icon: state === "pending" ? ["git-pull-request-draft"] : waitingIcon,
    traits: handoffTraits(handoff),
    command: "piLanes.handoffs.open",
    children: fileRows.length > 0 ? fileRows : undefined,
  };
}

export function handoffTraits(handoff: HandoffView): Row["traits"] {
  const { state, comments, isRevised, isExpired } = handoff;
  return [
    isReviewable(handoff) && "reviewable",
    state === "ready" && "appliable",
    awaitsDecision(handoff) && !isHiddenHandoff(state) && "discardable",
    isHiddenHandoff(state) && !isExpired && "discarded",
    (handoff.worktreePath !== undefined || isReviewable(handoff)) && "openable",
    comments.length > 0 && "commented",
    isRevised && "revised",
  ];
}

function fileRow(subject: ChildSubject, file: ChangedFile, others: string[]): Row {
  const { path, status } = file;
  const [codicon, color] = fileIcons[status];
  const isApplied = subject.child.handoff?.appliedFiles.includes(path);
  const facts = joinFacts(
    isApplied && "applied",
    others.length > 0 && `also in ${nameSome(others, 2)}`,
    describeFile(file),
  );

  return {
    ...targetOf(subject),
    file: path,
    id: `${subject.run.id}/${subject.child.key}/${path}`,
    label: posix.basename(path),
    description: joinFacts(path.includes("/") && posix.dirname(path), facts),
    tooltip: `${path}: ${status} · ${facts}`,
    icon: isApplied ? ["check"] : [codicon, others.length > 0 ? warningIcon[1] : color],
    traits: ["file", "appliable"],
    command: "piLanes.handoffs.open",
  };
}

function describeFile({ from, kind, lines }: ChangedFile): string {
  return joinFacts(
    lines ? `+${lines.added} −${lines.removed}` : "binary",
    from && `from ${from}`,
    kind && `now ${kinds[kind]}`,
  );
}

const kinds = { file: "a plain file", executable: "executable", link: "a link", submodule: "a submodule" };
