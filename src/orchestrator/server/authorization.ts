import type { HostApi } from "../../api/methods.ts";
import { LanesError } from "../../base/errors.ts";

// Decides who may call each method. A client declares its own role in `hello`, so this check stops mistakes. It does
// not stop a hostile process, which can declare any role if it can reach the user's socket.

export type ClientRole = HostApi["hello"]["params"]["role"];
type Principal = "user" | "lead" | "child";

const principals: Record<ClientRole, Principal> = {
  command: "user",
  window: "user",
  // A child that delegates is the lead of its own runs, and opens a second connection with this role for them.
  lead: "lead",
  launcher: "child",
  warm: "child",
  bridge: "child",
};

const principalNames: Record<Principal, string> = { user: "the user", lead: "a lead", child: "a child" };

/** The type makes the compiler reject a new method until it is listed here. */
const allowed: Record<keyof HostApi, Principal[]> = {
  hello: ["user", "lead", "child"],
  "host.ping": ["user", "lead", "child"],
  "host.makeWay": ["user"],
  "window.terminalClosed": ["user"],

  status: ["user", "lead"],
  watch: ["user", "lead"],
  "library.list": ["user", "lead"],
  "missions.list": ["user", "lead"],
  // A lead asks its user before it saves the decision.
  "trust.save": ["user", "lead"],

  "run.start": ["user", "lead"],
  "run.retry": ["user", "lead"],
  "run.get": ["user", "lead"],
  "run.stop": ["user", "lead"],
  "run.interrupt": ["user", "lead"],
  "run.resume": ["user", "lead"],
  "run.rejoin": ["user", "lead"],
  "run.pause": ["user"],

  "child.get": ["user", "lead"],
  "child.transcript": ["user", "lead"],
  "child.steer": ["user", "lead"],
  "question.answer": ["user", "lead"],
  "questions.list": ["user"],
  "child.terminal": ["user"],
  "tree.terminal": ["user"],

  "schedule.add": ["user", "lead"],
  "schedule.list": ["user", "lead"],
  "schedule.pause": ["user", "lead"],
  "schedule.resume": ["user", "lead"],
  "schedule.remove": ["user", "lead"],
  "schedule.run": ["user", "lead"],
  "schedule.get": ["user"],

  "lead.join": ["lead"],
  "lead.resign": ["lead"],
  "lead.read": ["lead"],
  "leads.open": ["lead"],
  "leads.list": ["user", "lead"],
  "leads.send": ["user", "lead"],
  "leads.close": ["user", "lead"],
  "leads.terminal": ["user"],

  "handoff.patch": ["user", "lead"],
  "handoff.files": ["user"],
  "handoff.size": ["user"],
  "handoff.read": ["user"],
  "handoff.comment": ["user"],
  "handoff.sendComments": ["user"],
  "handoff.sendConflict": ["user"],
  "handoff.branch": ["user"],
  "handoff.worktree": ["user"],
  "handoffs.discard": ["user"],
  "handoffs.bringBack": ["user"],
  "handoffs.release": ["user"],
  "handoffs.clean": ["user"],
  "apply.start": ["user"],
  "apply.cancel": ["user"],
  "apply.resume": ["user"],
  "apply.last": ["user"],
  "apply.undo": ["user"],

  "launcher.redeem": ["child"],
  "launcher.collect": ["child"],
  "warm.join": ["child"],
  "warm.vacated": ["child"],
  "bridge.join": ["child"],
  "bridge.notify": ["child"],
  "bridge.proceed": ["child"],
  "bridge.responded": ["child"],
  "bridge.leaving": ["child"],
};

/** Throws `not_allowed` unless a connection with this role may call the method. */
export function checkAllowed(role: ClientRole, method: keyof HostApi): void {
  if (allowed[method].includes(principals[role])) return;

  const callers = allowed[method].map((principal) => principalNames[principal]).join(" or ");
  const advice = allowed[method].includes("user") ? " Use the pi-lanes command or VS Code for this." : "";
  throw new LanesError(
    "not_allowed",
    `Only ${callers} may call "${method}", and this connection has the role "${role}".${advice}`,
  );
}
