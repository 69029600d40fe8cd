import * as vscode from "vscode";
import { announceRuns } from "./views/announcements.ts";
import { Authoring } from "./views/authoring/authoring.ts";
import { Boards } from "./views/board/boards.ts";
import { answer } from "./views/commands/answer.ts";
import { pause, retry, steer, stop } from "./views/commands/control.ts";
import { reopenDemo, tryDemo } from "./views/commands/demo.ts";
import { doctor, installPi, lookForPi, openWalkthrough, watchForModel } from "./views/commands/first-run.ts";
import {
  broadcast,
  closeMain,
  messageLead,
  newLead,
  newLeadWithRole,
  openLead,
} from "./views/commands/lead.ts";
import { registerCommands } from "./views/commands/register.ts";
import { raiseLimit, resume } from "./views/commands/resume.ts";
import { runAgent, runTemplate, runWorkflow } from "./views/commands/run.ts";
import { askAboutSelection, runTasks } from "./views/commands/tasks.ts";
import {
  apply,
  applyWithCheck,
  cancelTrain,
  resumeTrain,
  sendConflict,
  undoApply,
} from "./views/handoffs/apply.ts";
import { HandoffChanges } from "./views/handoffs/changes.ts";
import { bringBack, cleanUp, createBranch, discard, openWorktree } from "./views/handoffs/decisions.ts";
import { handoffRows } from "./views/handoffs/rows.ts";
import { newItem, openItem, runItem } from "./views/library/commands.ts";
import { Libraries } from "./views/library/libraries.ts";
import { libraryRows } from "./views/library/rows.ts";
import { addSchedule, changeSchedule } from "./views/library/schedules.ts";
import { LiveTree } from "./views/live-tree.ts";
import { Projects } from "./views/projects/projects.ts";
import { ReviewComments, reviewedHandoff, type ShownComment, sendComments } from "./views/review/comments.ts";
import { serveHandoffFiles } from "./views/review/files.ts";
import { compare, openRow, review, showOutput } from "./views/review/review.ts";
import { ReviewedRevisions } from "./views/review/reviewed.ts";
import { openChild, serveResultDocuments, showResult } from "./views/runs/result.ts";
import { runRows } from "./views/runs/rows.ts";
import { showStatus } from "./views/status.ts";
import { openTerminal, Terminals } from "./views/terminals.ts";

let projects: Projects | undefined;

export function activate(context: vscode.ExtensionContext): void {
  const log = vscode.window.createOutputChannel("Pi Lanes", { log: true });
  const terminals = new Terminals();
  const all = new Projects(
    { packageFolder: context.extensionPath, log, terminals },
    new ReviewedRevisions(context.workspaceState),
  );
  projects = all;

  const runs = new LiveTree("piLanes.runs", all, runRows);
  const changes = new HandoffChanges();
  const handoffs = new LiveTree("piLanes.handoffs", all, () => handoffRows(all, changes));
  const libraries = new Libraries();
  const library = new LiveTree("piLanes.library", all, () => libraryRows(all, libraries));
  const comments = new ReviewComments(all);
  const boards = new Boards(all, { dist: vscode.Uri.joinPath(context.extensionUri, "dist"), log });
  const authoring = new Authoring(all);

  const commands = registerCommands(log, {
    runWorkflow: (target) => runWorkflow(all, target),
    runAgent: () => runAgent(all),
    runTemplate: () => runTemplate(all),
    runTasks: () => runTasks(all),
    askAboutSelection: () => askAboutSelection(all),
    showBoard: (target) => boards.show(target),
    showBoardBeside: (target) => boards.show(target, vscode.ViewColumn.Beside),
    newLead: () => newLead(all),
    newLeadWithRole: () => newLeadWithRole(all),
    messageLead: (row) => messageLead(all, row),
    broadcast: () => broadcast(all),
    closeMain: (row) => closeMain(all, row),
    openLead: (target) => openLead(all, terminals, target),
    answer: (target) => answer(all, target),
    "runs.answer": async () => answer(all, await runs.selected()),
    steer: (target) => steer(all, target),
    openTerminal: (target) => openTerminal(all, terminals, target),
    stop: (target) => stop(all, target),
    pause: (target) => pause(all, target),
    resume: (target) => resume(all, target),
    raiseLimit: (target) => raiseLimit(all, target),
    retry: (target) => retry(all, target),
    retryFresh: (target) => retry(all, target, true),
    showResult: (target) => showResult(all, target),
    showOlderRuns: () => all.showOlderRuns(),
    "runs.open": async () => openChild(all, terminals, await runs.selected()),

    review: (target) => review(all, target),
    reviewRevision: (target) => review(all, target, "lastReview"),
    compare: (targets) => compare(all, targets),
    openWorktree: (target) => openWorktree(all, target),
    "handoffs.open": async () => openRow(all, await handoffs.selected()),

    "comments.add": (reply: vscode.CommentReply) => comments.add(reply),
    "comments.addAndSend": async (reply: vscode.CommentReply) => sendComments(all, await comments.add(reply)),
    "comments.edit": (comment: ShownComment) => comments.edit(comment),
    "comments.save": (comment: ShownComment) => comments.finishEdit(comment),
    "comments.delete": (comment: ShownComment) => comments.withdraw(comment),
    sendComments: (target) => sendComments(all, reviewedHandoff(target)),

    apply: (targets) => apply(all, reviewedHandoff(targets)),
    applyWithMarkers: (targets) => apply(all, targets, true),
    applyWithCheck: (targets) => applyWithCheck(all, context.workspaceState, targets),
    sendConflict: (target) => sendConflict(all, target),
    cancelTrain: (train) => cancelTrain(all, train),
    showOutput,
    resumeTrain: (train) => resumeTrain(all, train),
    undoApply: (train) => undoApply(all, train),
    createBranch: (target) => createBranch(all, target),
    discard: (targets) => discard(all, targets),
    bringBack: (targets) => bringBack(all, targets),
    cleanUp: () => cleanUp(all, log),

    newWorkflow: (row) => newItem(all, "workflow", row),
    newTemplate: (row) => newItem(all, "template", row),
    newAgent: (row) => newItem(all, "agent", row),
    validate: (file) => authoring.validate(file),
    "library.run": (row) => runItem(all, row),
    "library.open": async (row) => openItem(row ?? (await library.selected())),
    "library.refresh": () => libraries.refresh(),
    schedule: (row) => addSchedule(all, row),
    runSchedule: (row) => changeSchedule(all, "run", row),
    pauseSchedule: (row) => changeSchedule(all, "pause", row),
    resumeSchedule: (row) => changeSchedule(all, "resume", row),
    removeSchedule: (row) => changeSchedule(all, "remove", row),

    getStarted: () => openWalkthrough(context),
    installPi,
    doctor: () => doctor(all, log),
    openFolder: () => vscode.commands.executeCommand("vscode.openFolder"),
    openSettings: () => vscode.commands.executeCommand("workbench.action.openSettings", "piLanes.piPath"),
    showLog: () => log.show(),
    tryDemo: () => tryDemo(all, context),
  });

  context.subscriptions.push(
    log,
    terminals,
    runs,
    changes,
    handoffs,
    libraries,
    library,
    comments,
    boards,
    authoring,
    commands,
    serveHandoffFiles(all),
    serveResultDocuments(all),
    announceRuns(all),
    watchForModel(all),
    showStatus(all, { runs, handoffs }),
    changes.onDidChange(() => handoffs.schedule()),
    libraries.onDidChange(() => library.schedule()),
  );
  reopenDemo(all, context);
  setImmediate(() => void lookForPi());
}

export async function deactivate(): Promise<void> {
  await projects?.close();
}
