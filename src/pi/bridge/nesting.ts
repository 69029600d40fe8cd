import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";
import type { BridgeSetup } from "../../api/bridge.ts";
import { delegationTools } from "../../api/child-tools.ts";
import type { Mask } from "../../base/secrets.ts";
import type { Inbox } from "../inbox.ts";
import { Delegation, type LeadContext } from "../lead/delegation.ts";
import { registerTools } from "../lead/tools.ts";
import { showWidget } from "../lead/widget.ts";
import type { Link } from "./link.ts";
import type { Waiting } from "./waiting.ts";

/** Makes a child whose agent has `subagent` the lead of its own runs. */
export class Nesting {
  /** Resolves once the messages of the runs that an earlier attempt started are in the inbox. */
  caughtUp: Promise<void> | undefined;
  private readonly setup: BridgeSetup;
  private readonly inbox: Inbox;
  private readonly leadContext: LeadContext;
  private delegation: Delegation | undefined;

  constructor(setup: BridgeSetup, inbox: Inbox, { hostAccess }: Link, waiting: Waiting) {
    const { address, project, runtime } = setup;
    this.setup = setup;
    this.inbox = inbox;
    this.leadContext = {
      hostAccess,
      wrapWait: (wait) => waiting.inCall(wait),
      id: `${address.run}/${address.key}`,
      earlierIds: setup.predecessors,
      project,
      packageFolder: runtime.folder,
      identity: () => ({ parent: address }),
    };
  }

  /** Whether the child waits for its own runs. During a reload this is unknown, so it is assumed to be true. */
  get isAwaiting(): boolean {
    return this.setup.mayDelegate && (this.delegation?.watcher.isAwaiting ?? true);
  }

  attach(pi: ExtensionAPI, mask: Mask): void {
    if (!this.setup.mayDelegate) return;

    // Secrets are masked because the journal stores what a child tells its own children.
    pi.on("tool_call", ({ toolName, input }) => {
      if (Object.values(delegationTools).includes(toolName)) Object.assign(input, mask(input));
    });

    pi.on("session_start", (_event, context) => {
      this.delegation = new Delegation(pi, context, this.inbox, this.leadContext);
      registerTools(this.delegation);
      showWidget(this.delegation);
      this.caughtUp = this.delegation.watcher.resume();
    });
    pi.on("session_shutdown", () => this.close());
  }

  close(): void {
    this.delegation?.close();
    this.delegation = undefined;
  }
}
