import { newId } from "../../base/ids.ts";
import { describeDelivery, describeLead } from "../../format/leads.ts";
import { enterTerminal } from "../attach.ts";
import type { Invocation } from "../invocation.ts";
import { table } from "../table.ts";

export async function listLeads(invocation: Invocation): Promise<void> {
  const leads = (await invocation.connectIfStore()?.call("leads.list", {})) ?? [];
  invocation.print(leads, () =>
    leads.length > 0
      ? table(leads.map((lead) => [lead.handle, lead.title, describeLead(lead)]))
      : ["No lead has a role. Enter /role in a pi session to give that session a role."],
  );
}

/** Sends a message to one lead, or to all leads if `to` is undefined. */
export async function sendToLeads(
  invocation: Invocation,
  to: string | undefined,
  words: string[],
): Promise<void> {
  const recipients = await invocation
    .connectFor("lead")
    .call("leads.send", { id: newId(), to, text: words.join(" ") });
  invocation.print(recipients, () => [describeDelivery(recipients)]);
}

export async function closeLead(invocation: Invocation, lead: string): Promise<void> {
  const closed = await invocation.connectFor("lead").call("leads.close", { lead });
  invocation.print(closed, () => [`Closed ${closed.handle}. Its session file is kept.`]);
}

export async function attachLead(invocation: Invocation, lead: string): Promise<number> {
  return enterTerminal(invocation, await invocation.connectFor("lead").call("leads.terminal", { lead }));
}
