import * as vscode from "vscode";
import type { ReviewComment } from "../../api/handoffs.ts";
import { newId } from "../../base/ids.ts";
import { count } from "../../base/text.ts";
import { notify } from "../dialogs.ts";
import type { Projects } from "../projects/projects.ts";
import { addressOf, chooseChild } from "../target.ts";
import { type HandoffFile, handoffFileAt, handoffUri } from "./files.ts";

const maxQuotedCharacters = 2000;

/** The comment object that VS Code shows, and passes back to a command. */
export interface ShownComment extends vscode.Comment {
  file: HandoffFile;
  saved: ReviewComment;
}

/** Shows the unsent review comments from the journal as threads on their lines, and saves new comments there. */
export class ReviewComments {
  private readonly projects: Projects;
  private readonly controller = vscode.comments.createCommentController("piLanes", "Pi Lanes");
  private readonly threads = new Map<string, vscode.CommentThread>();
  private readonly subscriptions: vscode.Disposable;

  constructor(projects: Projects) {
    this.projects = projects;
    this.controller.options = {
      prompt: "Comment for the child…",
      placeHolder: "What should the child change here?",
    };
    this.controller.commentingRangeProvider = {
      provideCommentingRanges: ({ uri, lineCount }) => {
        const file = handoffFileAt(uri);
        return file?.side && file.object ? [new vscode.Range(0, 0, lineCount - 1, 0)] : [];
      },
    };

    const noteReview = (editor: vscode.TextEditor | undefined): void => {
      const isReviewing = !!handoffFileAt(editor?.document.uri)?.side;
      void vscode.commands.executeCommand("setContext", "piLanes.isReviewing", isReviewing);
    };
    this.subscriptions = vscode.Disposable.from(
      this.controller,
      projects.onDidChange(() => this.draw()),
      vscode.window.onDidChangeActiveTextEditor(noteReview),
    );
    noteReview(vscode.window.activeTextEditor);
  }

  async add({ thread, text }: vscode.CommentReply): Promise<HandoffFile> {
    const file = handoffFileAt(thread.uri) as Required<HandoffFile>;
    const document = await vscode.workspace.openTextDocument(thread.uri);
    const { start, end } = thread.range ?? new vscode.Range(0, 0, 0, 0);
    const quote = document
      .getText(new vscode.Range(start.line, 0, end.line + 1, 0))
      .trimEnd()
      .slice(0, maxQuotedCharacters);

    const { path, object, side } = file;
    const range = { line: start.line + 1, endLine: end.line + 1 };
    await this.save(file, { id: newId(), path, object, side, ...range, quote, text });
    thread.dispose();
    return file;
  }

  edit({ saved }: ShownComment): void {
    const thread = this.threads.get(saved.id);
    if (thread)
      thread.comments = thread.comments.map((comment) => ({ ...comment, mode: vscode.CommentMode.Editing }));
  }

  async finishEdit({ file, saved, body }: ShownComment): Promise<void> {
    const edited = { ...saved, text: typeof body === "string" ? body : body.value };
    await this.save(file, edited);
    this.show(file, edited);
  }

  async withdraw({ file, saved }: ShownComment): Promise<void> {
    await this.save(file, { ...saved, text: "" });
  }

  dispose(): void {
    this.subscriptions.dispose();
  }

  private async save({ root, run, key }: HandoffFile, comment: ReviewComment): Promise<void> {
    await this.projects.at(root).client.call("handoff.comment", { run, key, comment });
  }

  private draw(): void {
    const stale = new Set(this.threads.keys());

    for (const { project, runs } of this.projects.all) {
      for (const { id: run, children } of runs) {
        for (const { key, handoff } of children.filter(({ reusedFrom }) => !reusedFrom)) {
          for (const saved of handoff?.comments ?? []) {
            const [shown] = (this.threads.get(saved.id)?.comments ?? []) as ShownComment[];
            if (shown?.saved.text !== saved.text)
              this.show({ root: project.root, run, key, ...saved }, saved);
            stale.delete(saved.id);
          }
        }
      }
    }

    for (const id of stale) {
      this.threads.get(id)?.dispose();
      this.threads.delete(id);
    }
  }

  private show(file: HandoffFile, saved: ReviewComment): void {
    if (!saved.text.trim()) return;

    const range = new vscode.Range(saved.line - 1, 0, saved.endLine - 1, 0);
    const thread =
      this.threads.get(saved.id) ?? this.controller.createCommentThread(handoffUri(file), range, []);
    const comment: ShownComment = {
      file,
      saved,
      body: saved.text,
      author: { name: "You" },
      mode: vscode.CommentMode.Preview,
    };

    thread.label = "Not sent yet";
    thread.canReply = false;
    thread.collapsibleState = vscode.CommentThreadCollapsibleState.Expanded;
    thread.comments = [comment];
    this.threads.set(saved.id, thread);
  }
}

/** Sends all of a handoff's comments to its child, as one message. */
export async function sendComments(projects: Projects, given: unknown): Promise<void> {
  const subject = await chooseChild(projects, given, {
    prompt: "Send the comments on which handoff?",
    ifNone: "There are no comments to send. Review a handoff, and click the + beside a line.",
    handoff: ({ comments }) => comments.length > 0,
    describeChild: ({ handoff }) => count(handoff?.comments.length ?? 0, "comment"),
  });
  if (!subject) return;

  const { client, env } = subject.project;
  const sent = await client.call("handoff.sendComments", { ...addressOf(subject), env });
  if (sent === 0)
    void notify("info", "There are no comments to send. Click the + beside a line to write one.");
}

/** Returns the handoff under review, for a button on a comment thread or in the editor's title bar. */
export function reviewedHandoff(given: unknown): unknown {
  if (given instanceof vscode.Uri) return handoffFileAt(vscode.window.activeTextEditor?.document.uri);
  return handoffFileAt((given as vscode.CommentThread | undefined)?.uri) ?? given;
}
