import { labelNames } from "../../../../format/labels.ts";
import { shortHash } from "../../../../platform/project.ts";
import type { Display, DisplayItem } from "../../../ports/display.ts";
import type { Pane } from "../../../storage/schemas/entries.ts";
import type { HerdrTerminal } from "./terminal.ts";

const source = "pi-lanes";
const leaseMs = 10 * 60 * 1000;
/** Herdr does not record who owns a token. This token holds a digest of the tokens that we wrote, to identify them. */
const seal = "pi_lanes";

type Values = Partial<Record<string, string>>;

/** What one pane or workspace should show. */
interface Lease {
  content: string;
  /** Writes the tokens, or clears them if `isShown` is false. */
  write(isShown: boolean): Promise<void>;
}

/** Shows our labels as Herdr tokens that expire, and reports each child's state. Straw Boss's tokens are kept. */
export function herdrDisplay(herdr: HerdrTerminal): Display {
  let leases = new Map<string, Lease>();

  function paneLease({ socket, id, terminal }: Pane, { labels, agent }: DisplayItem): Lease {
    const server = herdr.server(socket);
    const report = { pane_id: id, source };
    const status = agent && {
      state: agent.state,
      message: agent.message,
      agent_session_path: agent.sessionFile,
    };

    const write = async (isShown: boolean): Promise<void> => {
      const { pane } = (await server.ask("pane.get", { pane_id: id })) ?? {};
      // We write nothing to a restored pane, because `decideRestore` relies on the state that its own pi reports.
      if (!pane || (terminal && pane.terminal_id !== terminal)) return;

      const isFree = labelNames.every((name) => !pane.tokens[name]);
      if (isFree || pane.tokens[seal] === sealOf(pane.tokens)) {
        const sealed = {
          ...orNull(labelNames, isShown ? labels : {}),
          [seal]: isShown ? sealOf(labels) : null,
        };
        await server.ask("pane.report_metadata", { ...report, tokens: sealed, ttl_ms: leaseMs });
      }
      if (status && isShown) await server.ask("pane.report_agent", { ...report, agent: "pi", ...status });
      else if (status) await server.ask("pane.release_agent", { ...report, agent: "pi" });
    };
    return { content: JSON.stringify([labels, agent, terminal]), write };
  }

  function workspaceLease(socket: string, workspace_id: string, labels: Values): Lease {
    const server = herdr.server(socket);

    const write = async (isShown: boolean): Promise<void> => {
      const { workspace } = (await server.ask("workspace.get", { workspace_id })) ?? {};
      const isFree = Object.keys(labels).every((name) => !workspace?.tokens[name]);
      if (!workspace || !(isFree || workspace.tokens.tower === labels.tower)) return;

      const tokens = orNull(Object.keys(labels), isShown ? labels : {});
      await server.ask("workspace.report_metadata", { workspace_id, source, tokens, ttl_ms: leaseMs });
    };
    return { content: JSON.stringify(labels), write };
  }

  return {
    async show(snapshot, { isWhole }) {
      const { items, workspaceLabels: labels, places } = snapshot;
      const before = leases;
      leases = new Map();
      for (const { pane, ...item } of items)
        if (pane) leases.set(`${pane.socket} pane ${pane.id}`, paneLease(pane, item));
      for (const { socket, workspace } of places)
        leases.set(`${socket} workspace ${workspace}`, workspaceLease(socket, workspace, labels));

      const clearing = [...before].filter(([key]) => !leases.has(key)).map(([, lease]) => lease.write(false));
      const writing = [...leases]
        .filter(([key, { content }]) => isWhole || content !== before.get(key)?.content)
        .map(([, lease]) => lease.write(true).catch(() => Object.assign(lease, { content: "" })));
      // A failed write is repeated with the next snapshot. A token that could not be cleared expires.
      await Promise.allSettled([...clearing, ...writing]);
    },
  };
}

/** Returns a value for each name. Herdr clears a token whose value is null. */
function orNull(names: readonly string[], values: Values): Record<string, string | null> {
  return Object.fromEntries(names.map((name) => [name, values[name] || null]));
}

function sealOf(values: Values): string {
  return shortHash(JSON.stringify(orNull(labelNames, values)));
}
