import { existsSync } from "node:fs";
import { parseRole, type RoleAndDuty, roleText, roleVariable } from "../../api/leads.ts";
import type { ClientApi } from "../../api/methods.ts";
import type { Lead } from "../../api/params.ts";
import { messageOf } from "../../base/errors.ts";
import { limits } from "../../base/limits.ts";
import { oneLine } from "../../base/text.ts";
import { findCallerPane } from "../../client/caller-pane.ts";
import { Client, type Host } from "../../client/client.ts";
import type { PiEntry } from "../../pi-support/session-entries.ts";
import { identifySelf } from "../../platform/processes.ts";
import type { Delegation } from "./delegation.ts";
import { leadsTool, registerLeadsTool } from "./leads-tool.ts";

const entryType = "pi-lanes-role";
const reconnectMs = 5000;

/** A fork inherits the marks of the original session, but not its role. */
interface Mark {
  owner: string;
  /** Saved sessions hold this name. */
  office: RoleAndDuty | null;
}

const prompts = {
  member: "You are a member. Do your own work, and tell a main what it needs to know or decide.",
  main: "You are a main. You own a piece of work from request to result, and may open one other main for a request that is separate from it.",
  coordinator:
    "As coordinator, split requests among the leads, keep their work from overlapping, and report on the whole.",
  integrator:
    "As integrator, bring finished handoffs together, make sure that the result passes its checks, and send conflicts back to their authors.",
  standing:
    "As a standing main, stay available for new requests, and send each answer to whoever made the request.",
};

/** A session's role among the project's leads. The session stays connected to the host only while it has a role. */
export class Role {
  roleAndDuty: RoleAndDuty | undefined;
  private readonly delegation: Delegation;
  private client: Client | undefined;
  private unread: ClientApi["lead.inbox"]["params"]["messages"] = [];
  private joinedAs = "";
  /** The number of messages that this lead has sent since the user last wrote to it. */
  private sent = 0;

  constructor(delegation: Delegation) {
    this.delegation = delegation;
    delegation.inbox.onChange(() => this.acknowledge());
  }

  get prompt(): string | undefined {
    if (!this.roleAndDuty) return undefined;
    const { role, duty } = this.roleAndDuty;
    const common = `Other leads work on this project. Use the tool ${leadsTool} to contact them. What they send comes as a message, so never poll. Do not send a message only to say thanks.`;
    return [common, prompts[role], duty && prompts[duty]].filter(Boolean).join(" ");
  }

  /** Restores the role that the session had, or else takes the role that pi was started with. */
  restore(): void {
    const { context, leadContext } = this.delegation;
    const given = process.env[roleVariable]?.trim();
    // The variable applies only to the first session of this pi, and not to a pi that its tools start.
    delete process.env[roleVariable];

    const marks = (context.sessionManager.getEntries() as PiEntry[])
      .flatMap(({ customType, data }) => (customType === entryType ? (data as Mark) : []))
      .filter(({ owner }) => owner === leadContext.id);
    const mark = marks.at(-1);
    if (mark?.office) this.applyRole(mark.office);
    else if (!mark && given) this.mark(parseRole(given));
    if (this.roleAndDuty) void this.ensureClient().stayConnected();
  }

  /** Changes the role, and resolves once the host has recorded the change. */
  async change(roleAndDuty: RoleAndDuty | undefined): Promise<void> {
    if (!roleAndDuty) await this.client?.call("lead.resign", {});
    this.mark(roleAndDuty);
    if (!roleAndDuty) return;

    this.joinedAs = "";
    void this.ensureClient().stayConnected();
    await this.join(await this.ensureClient().connect());
  }

  readonly ask: Client["call"] = (method, params) => {
    if (!this.client) throw new Error("This session has no role. The user can give it one with /role.");
    return this.client.call(method, params);
  };

  /** Counts a sent message, and throws at the limit. Otherwise two leads could answer each other forever. */
  countMessage(): void {
    if (++this.sent <= limits.unattendedMessages) return;
    throw new Error(
      `You have sent ${limits.unattendedMessages} messages since the user last wrote to you, which is the limit. Tell the user the current status, and end your turn.`,
    );
  }

  noteUserMessage(): void {
    this.sent = 0;
  }

  /** Sends a changed title to the host. */
  refresh(): void {
    // If this fails, the next connection sends the title.
    if (this.client?.connected) this.join(this.client.connected).catch(() => {});
  }

  close(): void {
    this.client?.close();
    this.client = undefined;
  }

  private mark(roleAndDuty: RoleAndDuty | undefined): void {
    const { pi, leadContext } = this.delegation;
    pi.appendEntry<Mark>(entryType, { owner: leadContext.id, office: roleAndDuty ?? null });
    this.applyRole(roleAndDuty);
  }

  private applyRole(roleAndDuty: RoleAndDuty | undefined): void {
    const { pi, inbox } = this.delegation;
    this.roleAndDuty = roleAndDuty;
    if (roleAndDuty) registerLeadsTool(this.delegation, this);

    const others = pi.getActiveTools().filter((name) => name !== leadsTool);
    pi.setActiveTools(roleAndDuty ? [...others, leadsTool] : others);
    this.showStatus();
    if (roleAndDuty) return;

    this.close();
    inbox.offer(leadsTool, []);
  }

  private ensureClient(): Client {
    const { leadContext } = this.delegation;
    this.client ??= new Client({
      ...leadContext.hostAccess,
      store: leadContext.project.store,
      role: "lead",
      handlers: { "lead.inbox": ({ messages }) => this.receive(messages) },
      onConnect: (host) => {
        this.joinedAs = "";
        return this.join(host);
      },
      onLost: (error) => this.showStatus(messageOf(error)),
      reconnectMs,
    });
    return this.client;
  }

  private async join(host: Host): Promise<void> {
    const self = await identifySelf();
    if (!this.roleAndDuty || this.delegation.isClosed) return;

    const { lead } = this.delegation.leadContext.identity() as { lead: Lead };
    const claim = { lead, ...this.roleAndDuty, process: self, callerPane: findCallerPane(process.env) };
    if (JSON.stringify(claim) === this.joinedAs) return;

    await host.call("lead.join", claim);
    this.joinedAs = JSON.stringify(claim);
    this.showStatus();
  }

  private showStatus(hostError?: string): void {
    if (this.delegation.isClosed) return;
    const text =
      this.roleAndDuty &&
      [roleText(this.roleAndDuty), hostError && oneLine(hostError)].filter(Boolean).join(": ");
    this.delegation.context.ui.setStatus(entryType, text);
  }

  private receive(messages: Role["unread"]): void {
    if (this.delegation.isClosed) return;
    const { inbox } = this.delegation;
    const isNew = ({ id }: { id: string }): boolean => !this.unread.some((known) => known.id === id);
    if (messages.filter(isNew).some(({ isFromUser }) => isFromUser)) this.noteUserMessage();

    this.unread = messages;
    inbox.offer(leadsTool, messages);
  }

  private acknowledge(): void {
    if (this.unread.length === 0 || this.delegation.isClosed) return;
    // pi saves no session before its model has answered. Until then, only the host has these messages on disk.
    if (!existsSync(this.delegation.context.sessionManager.getSessionFile() ?? "/")) return;

    const unseen = this.delegation.inbox.unseen(this.unread);
    const ids = this.unread.filter((message) => !unseen.includes(message)).map(({ id }) => id);
    this.unread = unseen;
    // If this call fails, the host sends the messages again, and the inbox skips them.
    if (ids.length > 0) this.client?.call("lead.read", { ids }).catch(() => {});
  }
}
