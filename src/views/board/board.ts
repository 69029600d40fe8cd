import { randomUUID } from "node:crypto";
import * as vscode from "vscode";
import { interviewAnswer } from "../../api/questions.ts";
import { hasEnded, hasSettled } from "../../api/runs.ts";
import { messageOf } from "../../base/errors.ts";
import { newId } from "../../base/ids.ts";
import { oneLine, plainText } from "../../base/text.ts";
import { describeReceipt } from "../../format/runs.ts";
import { requestResume } from "../commands/resume.ts";
import type { OpenProject } from "../projects/open-project.ts";
import { boardCommands, type FromPage, type Place, type ToPage } from "./messages.ts";
import { type BoardChild, boardOf, byUrgency, isAt, stagesOf } from "./model.ts";
import { shortened, TranscriptReader } from "./reader.ts";

const redrawMs = 25;
const clockMs = 1000;

export type BoardParts = { dist: vscode.Uri; log: vscode.LogOutputChannel };

/** One run's board, in a panel. It updates only while the panel is visible. */
export class Board {
  readonly panel: vscode.WebviewPanel;
  readonly project: OpenProject;
  readonly runId: string;
  private readonly log: vscode.LogOutputChannel;
  private selected: Place | undefined;
  /** What has been sent to the page about the selected child. */
  private shown: { reader: TranscriptReader; textsFor?: string } | undefined;
  private isReady = false;
  private isRedrawScheduled = false;
  private timer: NodeJS.Timeout | undefined;

  constructor(panel: vscode.WebviewPanel, project: OpenProject, runId: string, parts: BoardParts) {
    this.panel = panel;
    this.project = project;
    this.runId = runId;
    this.log = parts.log;

    panel.webview.options = { enableScripts: true, enableForms: false, localResourceRoots: [parts.dist] };
    panel.webview.html = pageOf(panel.webview, parts.dist);
    panel.webview.onDidReceiveMessage((message: FromPage) => this.receive(message));
    // VS Code destroys a hidden page. The new page sends `ready` when the panel is visible again.
    panel.onDidChangeViewState(() => panel.visible || this.deactivate());
    panel.onDidDispose(() => this.deactivate());
  }

  select(place: Place): void {
    this.selected = { run: place.run, key: place.key };
    this.schedule();
  }

  /** Schedules a redraw. Call this when any run of the project has changed. */
  schedule(): void {
    if (this.isRedrawScheduled || !this.isReady) return;
    this.isRedrawScheduled = true;
    clearTimeout(this.timer);
    this.timer = setTimeout(() => this.draw(), redrawMs);
  }

  private deactivate(): void {
    clearTimeout(this.timer);
    this.shown?.reader.close();
    this.shown = undefined;
    this.isReady = false;
    this.isRedrawScheduled = false;
  }

  private post(message: ToPage): void {
    if (this.isReady) void this.panel.webview.postMessage(message);
  }

  private get stages(): BoardChild[] {
    const run = this.project.run(this.runId);
    return run ? stagesOf(run, this.project.runs) : [];
  }

  private draw(): void {
    this.isRedrawScheduled = false;
    clearTimeout(this.timer);
    const run = this.project.run(this.runId);
    if (!run) return;

    const { stages } = this;
    const chosen = stages.find((stage) => isAt(stage, this.selected)) ?? byUrgency(stages)[0];
    this.selected = chosen && { run: chosen.run.id, key: chosen.child.key };

    this.panel.title = `Board: ${oneLine(run.name, 40)}`;
    this.post({
      type: "board",
      board: boardOf(this.project.project.root, run, stages, this.selected, Date.now()),
    });
    if (chosen) this.follow(chosen);
    if (!hasSettled(run)) this.timer = setTimeout(() => this.draw(), clockMs);
  }

  private follow(stage: BoardChild): void {
    const { run, child } = stage;
    const place = { run: run.id, key: child.key };
    const { client } = this.project;
    const logError = (message: string): void => this.log.error(message);

    if (!this.shown || !isAt(stage, this.shown.reader.place)) {
      this.shown?.reader.close();
      this.shown = {
        reader: new TranscriptReader(place, { client, post: (each) => this.post(each), logError }),
      };
    }
    this.shown.reader.follow(!hasEnded(child.state) || child.pid !== undefined);

    const version = `${child.endedAt}`;
    if (this.shown.textsFor === version) return;
    this.shown.textsFor = version;

    client
      .call("child.get", place)
      .then(({ task, output }) => {
        const result = hasEnded(child.state) && output ? shortened(output) : undefined;
        this.post({ type: "texts", ...place, task: shortened(task), result });
      })
      .catch((error: unknown) => logError(messageOf(error)));
  }

  private receive(message: FromPage): void {
    switch (message.type) {
      case "ready":
        this.deactivate();
        this.isReady = true;
        this.draw();
        break;
      case "select":
        this.selected = { run: message.run, key: message.key };
        this.draw();
        break;
      case "earlier":
        this.shown?.reader.readBefore(message.before);
        break;
      case "command": {
        const target = { root: this.project.project.root, run: this.runId, ...message.place };
        if (boardCommands.includes(message.command))
          void vscode.commands.executeCommand(`piLanes.${message.command}`, target);
        break;
      }
      default: {
        const { run, key } = message;
        const receipt = (isAccepted: boolean, text: string): void =>
          this.post({ type: "receipt", run, key, isAccepted, text: plainText(text) });
        this.send(message).then(
          (text) => receipt(true, text),
          (error: unknown) => receipt(false, messageOf(error)),
        );
      }
    }
  }

  /** Sends the user's message and returns a confirmation. Throws if the message was not accepted. */
  private async send(message: FromPage & { type: "say" | "answer" }): Promise<string> {
    const { client, env } = this.project;
    const place = { run: message.run, key: message.key };
    const child = this.stages.find((stage) => isAt(stage, place))?.child;

    if (message.type === "answer") {
      const form = child?.messages.find(({ id }) => id === message.question)?.form;
      const text = form ? interviewAnswer(form, message.answers) : message.answers.join();
      await client.call("question.answer", { id: message.question, text, by: "person", env });
      return "Answered.";
    }
    if (child && hasEnded(child.state)) {
      if (await requestResume(this.project, { ...place, message: message.text })) return "Resumed.";
      throw new Error("Nothing was resumed.");
    }

    const receipt = await client.call("child.steer", {
      ...place,
      id: newId(),
      message: message.text,
      ackTimeoutMs: 1,
    });
    if (receipt.error) throw new Error(describeReceipt(receipt));
    return "Sent. The child reads this after its current step.";
  }
}

/** Returns the page's HTML. Its policy forbids all fetches, and allows only our own script. */
function pageOf(webview: vscode.Webview, dist: vscode.Uri): string {
  const nonce = randomUUID();
  const [script, style] = ["board.js", "board.css"].map((name) =>
    webview.asWebviewUri(vscode.Uri.joinPath(dist, name)),
  );
  const policy = `default-src 'none'; base-uri 'none'; form-action 'none'; style-src ${webview.cspSource}; font-src data:; script-src 'nonce-${nonce}'`;

  return `<!doctype html>
<html lang="en">
  <head>
    <meta charset="utf-8">
    <meta http-equiv="Content-Security-Policy" content="${policy}">
    <meta name="viewport" content="width=device-width, initial-scale=1">
    <title>Board</title>
    <link rel="stylesheet" href="${style}">
  </head>
  <body><script nonce="${nonce}" src="${script}"></script></body>
</html>`;
}
