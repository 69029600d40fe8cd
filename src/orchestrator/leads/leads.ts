import { EventEmitter } from "node:events";
import { type LeadView, roleText } from "../../api/leads.ts";
import type { ClientApi, HostApi } from "../../api/methods.ts";
import { LanesError } from "../../base/errors.ts";
import { limits } from "../../base/limits.ts";
import { onlyMatch } from "../../base/prefix.ts";
import { nameSome, oneLine } from "../../base/text.ts";
import type { Peer } from "../../platform/peer.ts";
import { shortHash } from "../../platform/project.ts";
import type { AttemptHandle } from "../ports/terminal.ts";
import type { Services } from "../state/services.ts";
import type { Journal } from "../storage/journal.ts";
import { RecordStore } from "../storage/record-store.ts";
import { type LeadRecord, leadRecord } from "../storage/schemas/records.ts";

type LeadPeer = Peer<ClientApi>;
type LeadMessage = LeadRecord["inbox"][number];

/** A lead with an empty inbox is forgotten after it has been away this long. Its session keeps its role. */
const forgetAfterMs = 7 * 24 * 60 * 60 * 1000;

export function handleOf(id: string): string {
  return shortHash(id).slice(0, 6);
}

export function messageFrom(
  sender: LeadRecord | undefined,
  id: string,
  text: string,
  kind = "message",
): LeadMessage {
  if (!sender) return { id, text: `A ${kind} from the user:\n\n${text}`, isFromUser: true };

  const who = `lead ${handleOf(sender.id)} (${roleText(sender)}, "${oneLine(sender.title, 60)}")`;
  return { id, text: `A ${kind} from ${who}:\n\n${text}`, isFromUser: false };
}

/** The project's leads that have a role, and the messages between them. */
export class Leads extends EventEmitter<{ left: [LeadRecord] }> {
  /** Its `changed` event also fires when a lead connects or disconnects. */
  readonly records: RecordStore<LeadRecord>;
  /** The ids of the mains that this host is opening. */
  readonly opening = new Set<string>();
  private readonly services: Pick<Services, "callerTerminal" | "clock">;
  private readonly peers = new Map<string, LeadPeer>();

  constructor(services: Leads["services"], journal: Journal) {
    super();
    this.services = services;
    this.records = new RecordStore(journal, "lead", leadRecord);
  }

  list(): LeadView[] {
    return this.records.all.map((record) => this.viewOf(record));
  }

  present(): LeadRecord[] {
    return this.records.all.filter(({ id }) => this.stateOf(id) !== "away");
  }

  stateOf(id: string): LeadView["state"] {
    return this.peers.has(id) ? "live" : this.opening.has(id) ? "opening" : "away";
  }

  viewOf({ id, title, sessionFile, role, duty, since, process, opened, inbox }: LeadRecord): LeadView {
    const state = this.stateOf(id);
    return {
      id,
      handle: handleOf(id),
      title,
      sessionFile,
      role,
      duty,
      state,
      since,
      pid: state === "live" ? process?.pid : undefined,
      unread: inbox.length,
      openedBy: opened && handleOf(opened.by),
      backend: opened?.backend,
    };
  }

  terminalHandle({ id, since, process, callerPane }: LeadRecord): AttemptHandle {
    // Each launch gets a new name, because the launcher of an earlier host may still use the previous name.
    const name = `main-${handleOf(id)}-${since.toString(36)}`;
    const pane = callerPane && { socket: callerPane.socket, id: callerPane.pane };
    return { name, process, pane: pane ?? this.services.callerTerminal.paneOf(name) };
  }

  at(peer: LeadPeer): LeadRecord | undefined {
    return this.records.all.find(({ id }) => this.peers.get(id) === peer);
  }

  /** Finds a lead by its id, handle, title, role or duty. If several leads match, a lead that is present wins. */
  find(word: string): LeadRecord {
    const wanted = word.trim().toLowerCase();
    const fits = ({ id, title, role, duty }: LeadRecord): boolean =>
      [id, handleOf(id), title.toLowerCase(), role, duty].includes(wanted);
    const present = this.present().filter(fits);
    const matches = present.length > 0 ? present : this.records.all.filter(fits);

    const known = this.list().map((lead) => `${lead.handle} (${roleText(lead)})`);
    const advice =
      known.length > 0
        ? `Name one of: ${nameSome(known)}.`
        : "Enter /role in a pi session to register it as a lead.";
    return onlyMatch(matches, { kind: "lead", typed: word, advice });
  }

  join(peer: LeadPeer, { lead, role, duty, process, callerPane }: HostApi["lead.join"]["params"]): void {
    const now = this.services.clock.now();
    const known = this.records.get(lead.id) ?? { since: now, inbox: [] };
    const roleAndDuty = { role, duty: role === "main" ? duty : undefined };
    // An opened main keeps its request as its title until the user writes to it.
    const title = "opened" in known && known.opened && lead.title === "pi" ? known.title : lead.title;

    if (this.peers.get(lead.id) !== peer) void peer.closed.then(() => this.leave(lead.id, peer));
    this.peers.set(lead.id, peer);
    const record = { ...known, ...lead, ...roleAndDuty, title, process, callerPane, seenAt: now };
    this.sendInbox(this.records.save(record));
  }

  resign(peer: LeadPeer): void {
    const lead = this.at(peer);
    if (lead) this.records.forget(lead.id);
  }

  /** Sends a message. Repeating the call is harmless, because a session accepts each id only once. */
  send(sender: LeadRecord | undefined, { id, to, text }: HostApi["leads.send"]["params"]): LeadView[] {
    const addressed = to === undefined ? this.present() : [this.find(to)];
    const recipients = addressed.filter((lead) => lead.id !== sender?.id);
    if (recipients.length === 0) {
      const cause =
        to === undefined ? "There is no lead with a role to receive the message." : "That lead is you.";
      throw new LanesError("undeliverable", `${cause} Nothing was sent.`);
    }

    const due = recipients.filter(({ inbox }) => !inbox.some((each) => each.id === id));
    const full = due.find(({ inbox }) => inbox.length >= limits.unreadMessages);
    if (full)
      throw new LanesError(
        "limit",
        `Lead ${handleOf(full.id)} has ${limits.unreadMessages} unread messages, which is the limit. Nothing was sent. Wait until it has read them.`,
      );

    const message = messageFrom(sender, id, text, to === undefined ? "broadcast" : "message");
    for (const { id } of due) this.deliver(id, message);
    return recipients.map(({ id }) => this.viewOf(this.records.get(id) as LeadRecord));
  }

  deliver(to: string, message: LeadMessage): void {
    const lead = this.records.get(to);
    if (!lead) return;
    const inbox = [...lead.inbox.filter(({ id }) => id !== message.id), message];
    this.sendInbox(this.records.save({ ...lead, inbox }));
  }

  markRead(peer: LeadPeer, ids: string[]): void {
    const lead = this.at(peer);
    if (lead) this.records.update(lead.id, { inbox: lead.inbox.filter(({ id }) => !ids.includes(id)) });
  }

  private leave(id: string, peer: LeadPeer): void {
    if (this.peers.get(id) !== peer) return;
    const [lead, now] = [this.records.get(id), this.services.clock.now()];
    this.peers.delete(id);

    try {
      // Its pi may have switched to another session. We must then neither count nor end that process.
      this.records.update(id, { process: undefined, seenAt: now });
      for (const { id, seenAt, inbox } of this.records.all)
        if (this.stateOf(id) === "away" && inbox.length === 0 && now - seenAt > forgetAfterMs)
          this.records.forget(id);
    } catch {
      // This host is closing, or its store cannot be written. The lead's record stays as it was.
      return;
    }
    if (lead) this.emit("left", lead);
  }

  private sendInbox({ id, inbox }: LeadRecord): void {
    const peer = this.peers.get(id);
    const messages = inbox.map((each) => ({ ...each, timing: "step" as const }));
    // If this call is lost, the lead joins again and receives its inbox then.
    peer?.call("lead.inbox", { messages }).catch(() => {});
  }
}
