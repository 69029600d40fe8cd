import { oneLine } from "../../base/text.ts";
import { childNodeId, labelsOf, leadNodeId, workspaceLabels } from "../../format/labels.ts";
import { shortHash } from "../../platform/project.ts";
import type { Applies } from "../applies/applies.ts";
import { type Child, currentAttempt, isSettled } from "../domain/state.ts";
import type { Leads } from "../leads/leads.ts";
import type { Display, DisplayItem, DisplaySnapshot } from "../ports/display.ts";
import { attemptHandle } from "../ports/terminal.ts";
import { WakeSignal } from "../ports/wake-signal.ts";
import type { Run } from "../state/run.ts";
import type { Runs } from "../state/runs.ts";
import type { Services } from "../state/services.ts";
import { runView } from "../state/views.ts";

const batchMs = 200;
const refreshMs = 4 * 60 * 1000;

type Placement = Pick<DisplayItem, "session" | "pane" | "agent">;

interface Sources {
  runs: Runs;
  leads: Leads;
  applies: Applies;
}

/** Keeps the labels in terminals up to date with the journal. Nothing waits for the labels or reads them back. */
export class LabelSync {
  /** No labels are shown, so none need to be cleared. */
  isBlank = true;
  private readonly services: Services;
  private readonly sources: Sources;
  private readonly displays: Display[];
  private readonly wakeSignal: WakeSignal;
  private refreshAt = 0;
  private isUpdateDue = false;

  constructor(services: Services, sources: Sources, displays: Display[]) {
    this.services = services;
    this.sources = sources;
    this.displays = displays;
    this.wakeSignal = new WakeSignal(services.clock);

    const onChange = (): void => {
      if (!this.isUpdateDue) services.clock.after(batchMs, () => this.wakeSignal.notify());
      this.isUpdateDue = true;
    };
    sources.runs.on("recorded", onChange);
    sources.leads.records.on("changed", onChange);
    sources.applies.on("changed", onChange);
    services.callerTerminal.on("server", () => {
      this.refreshAt = 0;
      onChange();
    });
    services.closing.addEventListener("abort", () => this.wakeSignal.notify());

    this.follow().catch((error: Error) => services.closing.aborted || services.log(`${error.stack}`));
  }

  private async follow(): Promise<void> {
    while (!this.services.closing.aborted) {
      // This uses the wall clock, because labels in the caller's terminal expire by the wall clock.
      const isWhole = this.services.clock.now() >= this.refreshAt;
      if (isWhole) this.refreshAt = this.services.clock.now() + refreshMs;
      this.isUpdateDue = false;

      const snapshot = this.snapshot();
      await Promise.all(this.displays.map((display) => display.show(snapshot, { isWhole })));
      this.isBlank = snapshot.items.length === 0;
      await this.wakeSignal.wait(this.isBlank ? undefined : this.refreshAt - this.services.clock.now());
    }
  }

  private snapshot(): DisplaySnapshot {
    const { runs, leads, applies } = this.sources;
    const roots = new Set(runs.active().map(({ root }) => root));
    const shown = [...roots].flatMap((root) => root.family());
    const live = shown.filter(({ state }) => !isSettled(state)).map(({ state }) => state.spec);
    const present = leads.present();

    const placements = new Map<string, Placement>();
    for (const { lead, callerPane } of live)
      if (lead && callerPane)
        placements.set(leadNodeId(lead.id), { pane: { socket: callerPane.socket, id: callerPane.pane } });
    for (const record of present) {
      const { name, pane } = leads.terminalHandle(record);
      const session = record.opened?.backend === "tmux" && record.process ? name : undefined;
      if (pane || session) placements.set(leadNodeId(record.id), { pane, session });
    }
    for (const run of shown)
      for (const child of run.state.children.values()) {
        const found = placementOf(run, child);
        if (found) placements.set(childNodeId(run.id, child.plan.key), found);
      }

    const places = [...live, ...present].flatMap(({ callerPane }) => callerPane ?? []);
    if (placements.size + places.length === 0) return { items: [], workspaceLabels: {}, places };

    const nodes = labelsOf({ runs: shown.map(runView), leads: present.map((each) => leads.viewOf(each)) });
    const hostId = `pi-lanes-${shortHash(this.services.project.store)}`;
    const items = [...nodes].map(([id, node]) => ({ ...node, ...placements.get(id) }));
    return { items, workspaceLabels: workspaceLabels(hostId, applies.recent()), places };
  }
}

function placementOf(run: Run, child: Child): Placement | undefined {
  const attempt = currentAttempt(child);
  if (attempt?.redeemed && attempt.backend === "tmux") return { session: attemptHandle(child, attempt).name };
  if (!attempt?.pane?.terminal) return undefined;

  const { phase, plan, prompt } = child;
  const pause = phase.state === "paused" ? phase.pause : undefined;
  const state = pause ? "blocked" : phase.state === "running" && !prompt.gated ? "working" : "idle";
  const message = pause && oneLine(pause.message, 80);
  return { pane: attempt.pane, agent: { state, message, sessionFile: run.layout.session(plan) } };
}
