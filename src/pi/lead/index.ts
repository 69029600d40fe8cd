import type { ExtensionAPI, ExtensionContext } from "@earendil-works/pi-coding-agent";
import { delegationTools } from "../../api/child-tools.ts";
import { roleVariable } from "../../api/leads.ts";
import { questionsIn, questionText } from "../../api/questions.ts";
import { oneLine, plainText } from "../../base/text.ts";
import { messageText, type PiEntry } from "../../pi-support/session-entries.ts";
import { bareEnvironment, portableEnvironment } from "../../platform/environment.ts";
import { locateProject } from "../../platform/project.ts";
import { installRuntime, startServe } from "../../platform/runtime.ts";
import { Inbox, isPrinting } from "../inbox.ts";
import { skipKeyPrompt } from "../key-prompt.ts";
import { registerCommands } from "./commands.ts";
import { Delegation, type LeadContext } from "./delegation.ts";
import { recordEscKeyPresses, remindOfUnansweredMessage } from "./escapes.ts";
import { publishPresence } from "./presence.ts";
import { Role } from "./role.ts";
import { registerTools, subagentDescription } from "./tools.ts";
import { showWidget } from "./widget.ts";

/** Is set while a copy of this extension serves the session. pi may load both an installed copy and the editor's. */
const activeCopyFlag = Symbol.for("pi-lanes.lead");

/** Turns pi into a lead. Nothing is started or written until the session has a run or a role. */
export function activateLead(pi: ExtensionAPI, packageFolder: string): void {
  // With this variable, another lead may have started this pi. No user is then there to press a key at start-up.
  if (process.env[roleVariable]) skipKeyPrompt(pi);

  // A message never starts a turn in print mode, because that mode starts its own and fails if one is already running.
  const inbox = new Inbox((context, isIdle) => !isIdle || !isPrinting(context));
  let delegation: Delegation | undefined;
  let role: Role | undefined;
  let stopPublishing: (() => void) | undefined;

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

  // pi refuses to start if two extensions register the same tool name while they load. It allows that afterwards, so
  // the tools are registered when the session starts.
  pi.on("session_start", ({ reason }, context) => {
    if (Reflect.has(globalThis, activeCopyFlag)) return;
    Reflect.set(globalThis, activeCopyFlag, true);

    delegation = new Delegation(pi, context, inbox, createLeadContext(pi, context, packageFolder));
    role = new Role(delegation);
    registerAll(delegation, role);
    showWidget(delegation);
    recordEscKeyPresses(delegation);
    stopPublishing = publishPresence(delegation);
    if (reason !== "reload") remindOfUnansweredMessage(delegation);
    void delegation.watcher.resume();
    role.restore();
  });

  pi.on("session_shutdown", () => {
    if (delegation) Reflect.deleteProperty(globalThis, activeCopyFlag);
    stopPublishing?.();
    role?.close();
    delegation?.close();
    role = undefined;
    delegation = undefined;
  });
}

function createLeadContext(
  pi: ExtensionAPI,
  { cwd, sessionManager }: ExtensionContext,
  packageFolder: string,
): LeadContext {
  const project = locateProject(cwd, process.env);
  const id = sessionManager.getSessionId();

  const title = (): string => {
    const branch = sessionManager.getBranch() as PiEntry[];
    const first = branch.find(({ message }) => message?.role === "user");
    return oneLine(pi.getSessionName() ?? (first?.message ? messageText(first.message) : ""), 60) || "pi";
  };
  const spawnHost = (): Promise<void> => {
    const runtime = installRuntime(packageFolder, project);
    // The executable of pi's standalone build cannot be used as Node.
    const node = process.versions.bun ? "node" : runtime.node;
    return startServe({ ...runtime, node }, project, bareEnvironment(portableEnvironment(process.env)));
  };

  const hostAccess = { spawnHost, packageFolder };
  return {
    id,
    project,
    packageFolder,
    identity: () => ({ lead: { id, title: title(), sessionFile: sessionManager.getSessionFile() } }),
    hostAccess,
    // A lead has no slot to give up while it waits.
    wrapWait: (wait) => wait(),
  };
}

/** Registers the tools and commands. If a tool's name is taken, pi uses the tool of the extension that it loaded first. */
function registerAll(delegation: Delegation, role: Role): void {
  const { pi, context } = delegation;
  const findSubagentTool = (): ReturnType<ExtensionAPI["getAllTools"]>[number] | undefined =>
    pi.getAllTools().find(({ name }) => name === delegationTools.subagent);

  const otherExtension = findSubagentTool()?.sourceInfo;
  registerTools(delegation);
  registerCommands(delegation, role);
  if (!otherExtension) return;

  delegation.isDisplaced = findSubagentTool()?.description !== subagentDescription;
  const other = oneLine(otherExtension.path);
  const text = delegation.isDisplaced
    ? `The subagent tool is served by ${other}, not by Pi Lanes. To use Pi Lanes, remove that extension or turn it off in "pi config".`
    : `The subagent tool is served by Pi Lanes, not by ${other}. You can remove that extension or turn it off in "pi config".`;
  if (context.hasUI) context.ui.notify(text, "warning");
  else console.error(text);
}

/** Holds the turn open until a message arrives or none is expected, because print mode exits when its turn ends. */
async function awaitReports({ inbox, watcher }: Delegation): Promise<undefined> {
  const printed = new Set<string>();
  const printOnce = (text: string): void => {
    if (!printed.has(text)) console.error(plainText(text));
    printed.add(text);
  };

  await inbox.until(() => {
    if (inbox.hasWakingMessage() || !watcher.isAwaiting) return true;

    for (const view of watcher.views.values()) {
      for (const each of questionsIn(view))
        printOnce(`${each.key} asks: ${questionText(each)}\nTo answer: pi-lanes answer ${each.id} "…"`);
      for (const { key, pause } of view.children)
        if (pause && pause.cause !== "question" && pause.cause !== "nested")
          printOnce(`${key} of run ${view.id} is paused. ${pause.message}`);
    }
    if (watcher.hostError) printOnce(`${watcher.hostError} This session will not wait for its runs.`);
    return watcher.hostError !== undefined;
  });
  return undefined;
}
