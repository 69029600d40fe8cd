import type { ExtensionAPI, ExtensionContext } from "@earendil-works/pi-coding-agent";
import { delegationTools } from "../../api/child-tools.ts";
import { roleVariable } from "../../api/leads.ts";
import { questionsIn, questionText } from "../../api/questions.ts";
import { oneLine, plainText } from "../../base/text.ts";
import { proseOf, type TranscriptEntry } from "../../pi-support/session-entries.ts";
import { bareEnvironment, portableEnvironment } from "../../platform/environment.ts";
import { locateProject } from "../../platform/project.ts";
import { installRuntime, startServe } from "../../platform/runtime.ts";
import { Inbox, isPrinting } from "../inbox.ts";
import { skipKeyPrompt } from "../key-prompt.ts";
import { registerCommands } from "./commands.ts";
import { Delegation, type LeadContext } from "./delegation.ts";
import { keepPresence } from "./presence.ts";
import { Role } from "./role.ts";
import { registerTools, subagentDescription } from "./tools.ts";
import { repeatUnanswered, witnessEscapes } from "./unanswered.ts";
import { showWidget } from "./widget.ts";

/** Set while a copy of this extension serves the session. A pi may have two: one installed, and one from the editor. */
const served = Symbol.for("pi-lanes.lead");

/** Makes a pi a lead. Until the session starts a run, has one open or has a role, nothing is started or written. */
export function activateLead(pi: ExtensionAPI, packageFolder: string): void {
  // It may be a main that another has opened.
  if (process.env[roleVariable]) skipKeyPrompt(pi);

  // Print mode starts its own turn, and refuses to while another is under way.
  const inbox = new Inbox({ mayDeliver: (context, isIdle) => !isIdle || !isPrinting(context) });
  let delegation: Delegation | undefined;
  let role: Role | undefined;
  let leave: (() => void) | undefined;

  pi.on("agent_before_settle", (_event, context) =>
    delegation && isPrinting(context) ? awaitReports(delegation) : undefined,
  );
  inbox.attach(pi);

  pi.on("before_agent_start", ({ systemPromptOptions: options }) => {
    if (role?.prompt)
      options.appendSystemPrompt = [options.appendSystemPrompt, role.prompt].filter(Boolean).join("\n\n");
  });
  pi.on("before_provider_request", () => role?.refresh());
  pi.on("turn_end", () => inbox.changed());
  pi.on("input", ({ source }) => {
    if (source !== "extension") role?.noteUserMessage();
  });

  // Not before: pi refuses to start if two extensions bring a tool of the same name as they load.
  pi.on("session_start", ({ reason }, context) => {
    if (Reflect.has(globalThis, served)) return;
    Reflect.set(globalThis, served, true);

    delegation = new Delegation(pi, context, inbox, leadContextOf(pi, context, packageFolder));
    role = new Role(delegation);
    equip(delegation, role);
    showWidget(delegation);
    witnessEscapes(delegation);
    leave = keepPresence(delegation);
    if (reason !== "reload") repeatUnanswered(delegation);
    void delegation.watcher.resume();
    role.restore();
  });

  pi.on("session_shutdown", () => {
    if (delegation) Reflect.deleteProperty(globalThis, served);
    leave?.();
    role?.close();
    delegation?.close();
    role = undefined;
    delegation = undefined;
  });
}

function leadContextOf(
  pi: ExtensionAPI,
  { cwd, sessionManager }: ExtensionContext,
  packageFolder: string,
): LeadContext {
  const project = locateProject(cwd, process.env);
  const id = sessionManager.getSessionId();

  const title = (): string => {
    const first = (sessionManager.getBranch() as TranscriptEntry[]).find(
      ({ message }) => message?.role === "user",
    );
    return oneLine(pi.getSessionName() ?? (first?.message ? proseOf(first.message) : ""), 60) || "pi";
  };
  const spawnHost = (): Promise<void> => {
    const runtime = installRuntime(packageFolder, project);
    // pi's standalone build is no Node.
    const node = process.versions.bun ? "node" : runtime.node;
    return startServe({ ...runtime, node }, project, bareEnvironment(portableEnvironment(process.env)));
  };

  const reach = { spawnHost, packageFolder };

  return {
    id,
    project,
    packageFolder,
    identity: () => ({ lead: { id, title: title(), sessionFile: sessionManager.getSessionFile() } }),
    reach,
    awaiting: (wait) => wait(),
  };
}

/** Of two tools of one name, pi uses that of the extension which it loaded first. */
function equip(delegation: Delegation, role: Role): void {
  const { pi, context } = delegation;
  const server = (): ReturnType<ExtensionAPI["getAllTools"]>[number] | undefined =>
    pi.getAllTools().find(({ name }) => name === delegationTools.subagent);

  const rival = server()?.sourceInfo;
  registerTools(delegation);
  registerCommands(delegation, role);
  if (!rival) return;

  delegation.isDisplaced = server()?.description !== subagentDescription;
  const other = oneLine(rival.path);
  const text = delegation.isDisplaced
    ? `The subagent tool is served by ${other}, not by Pi Lanes. To use Pi Lanes, remove that or turn it off in "pi config".`
    : `The subagent tool is served by Pi Lanes, not by ${other}. You can remove that or turn it off in "pi config".`;
  if (context.hasUI) context.ui.notify(text, "warning");
  else console.error(text);
}

/** Print mode exits when its turn ends, so the turn is held open until there is news, or none is to come. */
async function awaitReports({ inbox, watcher }: Delegation): Promise<undefined> {
  const told = new Set<string>();
  const tell = (text: string): void => {
    if (!told.has(text)) console.error(plainText(text));
    told.add(text);
  };

  await inbox.until(() => {
    if (inbox.hasWaking() || !watcher.isAwaiting) return true;

    for (const view of watcher.views.values()) {
      for (const each of questionsIn(view))
        tell(`${each.key} asks: ${questionText(each)}\nTo answer: pi-lanes answer ${each.id} "…"`);
      for (const { key, pause } of view.children)
        if (pause && pause.cause !== "question" && pause.cause !== "nested")
          tell(`${key} of run ${view.id} is paused. ${pause.message}`);
    }
    if (watcher.trouble) tell(`${watcher.trouble} The runs of this session are not waited for.`);
    return watcher.trouble !== undefined;
  });
  return undefined;
}
