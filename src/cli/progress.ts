import { createLogUpdate } from "log-update";
import { RunMirror } from "../protocol/events.ts";
import type { RunChange, RunView } from "../protocol/runs.ts";
import { TreeDrawing } from "./tree.ts";

const { stderr } = process;

/** Shows a run on standard error: a live tree on a terminal, and one line for each event anywhere else. */
export class Progress {
  private readonly isQuiet: boolean;
  private readonly frame: ReturnType<typeof createLogUpdate> | undefined;
  private mirror: RunMirror | undefined;
  private clock: NodeJS.Timeout | undefined;

  constructor(isQuiet: boolean) {
    this.isQuiet = isQuiet;
    this.frame = stderr.isTTY && !isQuiet ? createLogUpdate(stderr, { showCursor: true }) : undefined;
  }

  update(change: RunChange): RunView {
    this.mirror ??= new RunMirror(change);
    const events = this.mirror.apply(change).filter(({ kind }) => !this.frame || kind === "remark");

    if (events.length > 0 && !this.isQuiet) this.say(events.map(({ text }) => text).join("\n"));
    else this.draw();

    if (this.frame) this.clock ??= setInterval(() => this.draw(), 1000);
    return this.mirror.view;
  }

  /** Prints above the tree. */
  say(text: string): void {
    this.frame?.clear();
    stderr.write(`${text}\n`);
    this.draw();
  }

  /** Leaves the tree on the screen. */
  close(): void {
    clearInterval(this.clock);
    this.frame?.done();
  }

  private draw(): void {
    if (!this.frame || !this.mirror) return;
    this.frame(new TreeDrawing(stderr).tree(this.mirror.view, (stderr.rows || 24) - 1).join("\n"));
  }
}
