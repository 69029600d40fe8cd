import type { createLogUpdate } from "log-update";
import type { RunChange, RunView } from "../api/runs.ts";
import { RunMirror } from "../format/events.ts";
import { drawTree } from "../format/tree.ts";
import { canvasOf } from "./canvas.ts";

const { stderr } = process;

/** Shows a run on standard error: a live tree on a terminal, and one line for each event anywhere else. */
export class ProgressDisplay {
  private readonly isQuiet: boolean;
  private frame: ReturnType<typeof createLogUpdate> | undefined;
  /** The followed run comes first, and then its nested runs. */
  private readonly mirrors = new Map<string, RunMirror>();
  private clock: NodeJS.Timeout | undefined;

  constructor(isQuiet: boolean) {
    this.isQuiet = isQuiet;
    if (!stderr.isTTY || isQuiet) return;

    // This package is slow to load, so it loads in the background. It is ready before any run has started.
    void import("log-update").then(({ createLogUpdate }) => {
      this.frame = createLogUpdate(stderr, { showCursor: true });
    });
  }

  /** Shows a change. Returns the followed run, even if the change was in a nested run. */
  update(change: RunChange): RunView {
    const mirror = this.mirrors.get(change.id) ?? new RunMirror(change);
    this.mirrors.set(change.id, mirror);
    const events = mirror.apply(change).filter(({ kind }) => !this.frame || kind === "remark");

    if (events.length > 0 && !this.isQuiet) this.say(events.map(({ text }) => text).join("\n"));
    else this.draw();

    if (this.frame) this.clock ??= setInterval(() => this.draw(), 1000);
    return this.views[0] as RunView;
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

  private get views(): RunView[] {
    return [...this.mirrors.values()].map(({ view }) => view);
  }

  private draw(): void {
    const [run, ...nested] = this.views;
    if (run) this.frame?.(drawTree(run, nested, canvasOf(stderr), (stderr.rows || 24) - 1).join("\n"));
  }
}
