import type { LeadView } from "../api/leads.ts";
import { roleText } from "../api/leads.ts";
import { count, joinFacts } from "../base/text.ts";

export function describeLead(lead: LeadView): string {
  return joinFacts(
    roleText(lead),
    lead.state !== "live" && lead.state,
    lead.openedBy && `opened by ${lead.openedBy}`,
    lead.unread > 0 && count(lead.unread, "unread message"),
  );
}

export function describeDelivery(recipients: LeadView[]): string {
  const names = recipients.map(({ handle, state }) =>
    state === "away" ? `${handle}, which reads it when its session is opened again` : handle,
  );
  return `Sent to ${names.join(", ")}.`;
}
