import { newId } from "../../base/ids.ts";
import { describeDelivery, describeLead } from "../../format/leads.ts";
import { hasStore } from "../../platform/project.ts";
import { enter } from "../attach.ts";
import type { Invocation } from "../invocation.ts";
import { table } from "../table.ts";

export async function listLeads(invocation: Invocation): Promise<void> {
  const leads = hasStore(invocation.project) ? await invocation.connect().call("leads.list", {}) : [];
  invocation.answer(leads, () =>
    leads.length > 0
      ? table(leads.map((lead) => [lead.handle, lead.title, describeLead(lead)]))
      : ["No lead has a role. Enter /role in a pi to give it one."],
  );
}

/** With no addressee, to all. */
export async function sendToLeads(
  invocation: Invocation,
  to: string | undefined,
  words: string[],
): Promise<void> {
  const recipients = await invocation
    .connectFor("lead")
    .call("leads.send", { id: newId(), to, text: words.join(" ") });
  invocation.answer(recipients, () => [describeDelivery(recipients)]);
}

export async function closeLead(invocation: Invocation, lead: string): Promise<void> {
  const closed = await invocation.connectFor("lead").call("leads.close", { lead });
  invocation.answer(closed, () => [`Closed ${closed.handle}. Its session stays.`]);
}

export async function attachLead(invocation: Invocation, lead: string): Promise<number> {
  return enter(invocation, await invocation.connectFor("lead").call("leads.terminal", { lead }));
}
