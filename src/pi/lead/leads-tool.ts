import { randomUUID } from "node:crypto";
import { type Duty, duties } from "../../api/leads.ts";
import { newId } from "../../base/ids.ts";
import { oneLine } from "../../base/text.ts";
import { describeDelivery, describeLead } from "../../format/leads.ts";
import { asText, fieldsOf, usageError } from "../../tools/arguments.ts";
import type { Delegation } from "./delegation.ts";
import type { Role } from "./role.ts";
import { register } from "./tools.ts";

export const leadsTool = "leads";

const examples = {
  list: "",
  send: ', to: "3fa9c2", message: "The API is done."',
  broadcast: ', message: "Leave src/basket.js to me."',
  open: ', message: "Write the release notes for…"',
  close: ', to: "3fa9c2"',
};
const aliases = { id: "to", lead: "to", target: "to", text: "message", request: "message", task: "message" };

interface LeadsCall {
  action: keyof typeof examples;
  to: string;
  message: string;
  duty?: Duty;
}

function exampleOf(action: LeadsCall["action"]): string {
  return `${leadsTool}({ action: "${action}"${examples[action]} })`;
}

function parseCall(given: unknown): LeadsCall {
  const fields = fieldsOf(given, aliases, exampleOf("send"));
  const [to = "", message = "", named, wanted] = [fields.to, fields.message, fields.action, fields.duty].map(
    asText,
  );
  const action = (named?.trim().toLowerCase() ?? (message ? "send" : "list")) as LeadsCall["action"];
  if (!Object.hasOwn(examples, action))
    throw usageError(`action must be one of: ${Object.keys(examples).join(", ")}.`, exampleOf("send"));

  for (const [name, value] of Object.entries({ to, message }))
    if (examples[action].includes(`${name}:`) && !value.trim())
      throw usageError(`${name} is missing.`, exampleOf(action));

  const duty = duties.find((each) => each === wanted?.toLowerCase());
  if (wanted && !duty) throw usageError(`duty must be one of: ${duties.join(", ")}.`, exampleOf("open"));
  return { action, to, message, ...(duty && { duty }) };
}

async function perform(
  delegation: Delegation,
  role: Role,
  { action, to, message, duty }: LeadsCall,
): Promise<string> {
  const { leadContext, context } = delegation;
  if (examples[action].includes("message:")) role.countMessage();

  switch (action) {
    case "list": {
      const rows = (await role.ask("leads.list", {})).map(
        (lead) =>
          `${lead.handle}${lead.id === leadContext.id ? " (you)" : ""}: ${describeLead(lead)} · ${oneLine(lead.title, 60)}`,
      );
      return rows.join("\n");
    }
    case "send":
    case "broadcast":
      return describeDelivery(
        await role.ask("leads.send", { id: newId(), to: action === "send" ? to : undefined, text: message }),
      );
    case "open": {
      const { trust, ...credentials } = delegation.credentials("model");
      const { handle } = await role.ask("leads.open", {
        ...credentials,
        trust: trust === "ask" ? "unattended" : trust,
        session: randomUUID(),
        cwd: context.cwd,
        request: message,
        duty,
      });
      return `Main ${handle} has your request. Its replies will come to you as messages. Close it when it is done.`;
    }
    case "close":
      return `Closed main ${(await role.ask("leads.close", { lead: to })).handle}.`;
  }
}

export function registerLeadsTool(delegation: Delegation, role: Role): void {
  const text = { type: "string" };

  register(delegation.pi, {
    name: leadsTool,
    label: "Leads",
    description:
      "Contact the other leads of this project. list names them; send (to, message); broadcast (message). A main can open another main for a request (message, and optionally duty), and close it (to).",
    properties: {
      action: { ...text, enum: Object.keys(examples) },
      to: text,
      message: text,
      duty: { ...text, enum: duties },
    },
    required: ["action"],
    prepare: parseCall,
    run: async (call) => ({ text: await perform(delegation, role, call) }),
  });
}
