import { labelNames } from "../../../../format/labels.ts";
import { shortHash } from "../../../../platform/project.ts";
import type { Display, DisplayItem, DisplaySnapshot } from "../../../ports/display.ts";
import type { Pane } from "../../../storage/schemas/entries.ts";
import type { HerdrTerminal } from "./terminal.ts";

const source = "pi-lanes";
const leaseMs = 10 * 60 * 1000;
/** Herdr keeps no owner for a token. This one is a digest of the others as we wrote them, and so tells ours. */
const seal = "pi_lanes";

type Values = Partial<Record<string, string>>;

/** What one pane or workspace should show, and how to make it show that, or nothing. */
interface Lease {
  content: string;
  write(): Promise<void>;
  clear(): Promise<void>;
}

/** Tokens as leases on panes and workspaces, and the state of each child. Those of Straw Boss are left alone. */
export class HerdrDisplay implements Display {
  private readonly herdr: HerdrTerminal;
  private leases = new Map<string, Lease>();

  constructor(herdr: HerdrTerminal) {
    this.herdr = herdr;
  }

  async show(
    { items, workspaceLabels, places }: DisplaySnapshot,
    { isWhole }: { isWhole: boolean },
  ): Promise<void> {
    const before = this.leases;
    this.leases = new Map();
    for (const { pane, ...item } of items)
      if (pane) this.leases.set(`${pane.socket} pane ${pane.id}`, this.paneLease(pane, item));
    for (const { socket, workspace } of places)
      this.leases.set(
        `${socket} workspace ${workspace}`,
        this.workspaceLease(socket, workspace, workspaceLabels),
      );

    const clearing = [...before].filter(([key]) => !this.leases.has(key)).map(([, lease]) => lease.clear());
    const writing = [...this.leases]
      .filter(([key, { content }]) => isWhole || content !== before.get(key)?.content)
      .map(([, lease]) => lease.write().catch(() => Object.assign(lease, { content: "" })));
    // What could not be written is tried with the next picture, and what could not be cleared expires.
    await Promise.allSettled([...clearing, ...writing]);
  }

  private paneLease({ socket, id, terminal }: Pane, { tokens, agent }: DisplayItem): Lease {
    const server = this.herdr.server(socket);
    const report = { pane_id: id, source };

    const put = async (values: Values | undefined): Promise<void> => {
      const { pane } = (await server.ask("pane.get", { pane_id: id })) ?? {};
      // A restored pane must say what its own pi does, since that is part of the proof.
      if (!pane || (terminal && pane.terminal_id !== terminal)) return;

      const isFree = labelNames.every((name) => !pane.tokens[name]);
      if (isFree || pane.tokens[seal] === sealOf(pane.tokens)) {
        const sealed = { ...orNull(labelNames, values), [seal]: values ? sealOf(values) : null };
        await server.ask("pane.report_metadata", { ...report, tokens: sealed, ttl_ms: leaseMs });
      }
      if (agent && values) await server.ask("pane.report_agent", { ...report, agent: "pi", ...agent });
      else if (agent) await server.ask("pane.release_agent", { ...report, agent: "pi" });
    };
    return {
      content: JSON.stringify([tokens, agent, terminal]),
      write: () => put(tokens),
      clear: () => put(undefined),
    };
  }

  private workspaceLease(socket: string, workspace_id: string, workspaceLabels: Values): Lease {
    const server = this.herdr.server(socket);

    const put = async (values: Values | undefined): Promise<void> => {
      const { workspace } = (await server.ask("workspace.get", { workspace_id })) ?? {};
      const isFree = Object.keys(workspaceLabels).every((name) => !workspace?.tokens[name]);
      if (!workspace || !(isFree || workspace.tokens.workspaceLabels === workspaceLabels.tower)) return;

      const tokens = orNull(Object.keys(workspaceLabels), values);
      await server.ask("workspace.report_metadata", { workspace_id, source, tokens, ttl_ms: leaseMs });
    };
    return {
      content: JSON.stringify(workspaceLabels),
      write: () => put(workspaceLabels),
      clear: () => put(undefined),
    };
  }
}

/** Null clears a token. */
function orNull(names: readonly string[], values: Values = {}): Record<string, string | null> {
  return Object.fromEntries(names.map((name) => [name, values[name] || null]));
}

function sealOf(values: Values): string {
  return shortHash(JSON.stringify(orNull(labelNames, values)));
}
