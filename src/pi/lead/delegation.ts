import { existsSync, readdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import type { ExtensionAPI, ExtensionContext } from "@earendil-works/pi-coding-agent";
import { delegationTools } from "../../api/child-tools.ts";
import type { Delegator, StartRequest } from "../../api/methods.ts";
import type { ParentContext } from "../../api/params.ts";
import type { RunDetail } from "../../api/runs.ts";
import { LanesError } from "../../base/errors.ts";
import { newId } from "../../base/ids.ts";
import { plainText } from "../../base/text.ts";
import { findCallerPane } from "../../client/caller-pane.ts";
import type { Client, ClientOptions } from "../../client/client.ts";
import { type AskAboutEdits, editChoices, requestRun, withTrust } from "../../client/start-run.ts";
import { piAsksAbout } from "../../config/guarded-files.ts";
import { messageText, type PiEntry } from "../../pi-support/session-entries.ts";
import { portableEnvironment } from "../../platform/environment.ts";
import { resumedRunsFolder } from "../../platform/project.ts";
import type { Caller, Credentials, DelegationRequest, OwnRuns } from "../../tools/caller.ts";
import { RunWatcher } from "../../tools/watcher.ts";
import { type Inbox, isPrinting } from "../inbox.ts";
import { stopIfEscaped } from "./escapes.ts";
import { runRegistry } from "./registry.ts";

/** What differs between a lead and a child that delegates. */
export type LeadContext = Caller["leadContext"] & {
  /** The id of the owner of the runs. */
  id: string;
  /** The ids that this conversation had in the runs that a retry continues. */
  earlierIds?: string[];
  identity: () => Delegator["is"];
  hostAccess: Pick<ClientOptions, "spawnHost" | "timeoutMs">;
};

/** Whether pi asked about trust when it first opened each folder. Nobody has approved files that were added later. */
const wasAskedAbout = new Map<string, boolean>();

/** Connects one pi session to the delegation actions. It ends with the session, and on a reload. */
export class Delegation implements Caller {
  readonly pi: ExtensionAPI;
  readonly context: ExtensionContext;
  readonly leadContext: LeadContext;
  readonly inbox: Inbox;
  readonly registry: OwnRuns;
  readonly watcher: RunWatcher;
  readonly cwd: string;
  readonly isLead: boolean;
  readonly env = portableEnvironment(process.env);
  /** Whether pi offers its model another extension's delegation tools instead of ours. */
  isDisplaced = false;
  isClosed = false;
  private readonly stopPolling: () => void;

  constructor(pi: ExtensionAPI, context: ExtensionContext, inbox: Inbox, leadContext: LeadContext) {
    this.pi = pi;
    this.context = context;
    this.inbox = inbox;
    this.leadContext = leadContext;
    this.cwd = context.cwd;
    this.isLead = "lead" in leadContext.identity();
    if (!wasAskedAbout.has(context.cwd)) wasAskedAbout.set(context.cwd, piAsksAbout(context.cwd));
    this.registry = runRegistry(pi, context, leadContext);
    this.watcher = new RunWatcher({
      registry: this.registry,
      inbox,
      hostAccess: { ...leadContext.hostAccess, store: leadContext.project.store },
      env: this.isLead ? this.env : undefined,
      reader: () => ({
        canReply: !this.isDisplaced && pi.getActiveTools().includes(delegationTools.replies),
        isUnattended: !this.isLead || isPrinting(context),
      }),
    });
    this.stopPolling = followResumedRuns(this);
  }

  credentials(by: "user" | "model"): Credentials {
    const { context, pi } = this;
    const delegator = {
      is: this.leadContext.identity(),
      parentContext: parentContextOf(context, by),
      mayUseGates: by === "user" || pi.getActiveTools().includes("bash"),
      vouchedFor: wasAskedAbout.get(context.cwd) ? context.cwd : undefined,
    };
    return { env: this.env, trust: trustOf(context), delegator, callerPane: findCallerPane(process.env) };
  }

  start(call: DelegationRequest, by: "user" | "model"): Promise<RunDetail> {
    const id = newId();
    const request = { ...call, ...this.credentials(by) };
    // A model is not asked. It receives the refusal, which lists its options.
    const canAsk = by === "user" && this.context.hasUI;
    const askAboutEdits: AskAboutEdits = async (cause) => {
      const answer = await this.context.ui.select(plainText(cause), Object.values(editChoices));
      return answer === undefined ? undefined : answer === editChoices.include;
    };
    return this.watcher.follow(id, (client) =>
      this.withTrust(client, () => requestRun(client, id, request, canAsk ? askAboutEdits : undefined)),
    );
  }

  async withTrust<Value>(client: Client, send: () => Promise<Value>): Promise<Value> {
    const value = await withTrust(client, this.env, send, (question) => askTrust(this.context, question));
    if (value) return value;
    throw new LanesError(
      "cancelled",
      "Nothing was started: the user has not said whether the project is trusted.",
    );
  }

  isProjectTrusted(): boolean {
    return this.context.isProjectTrusted();
  }

  lastReply(): string {
    const branch = this.context.sessionManager.getBranch() as PiEntry[];
    const reply = branch.findLast(({ message }) => message?.role === "assistant")?.message;
    return reply ? messageText(reply) : "";
  }

  onWaitAborted(run: string): void {
    // If no host can be reached, the widget says so, and the run's result arrives later as usual.
    stopIfEscaped(this, run).catch(() => {});
  }

  close(): void {
    this.isClosed = true;
    this.stopPolling();
    this.watcher.close();
  }
}

function parentContextOf(context: ExtensionContext, by: "user" | "model"): ParentContext {
  const { model, sessionManager, cwd } = context;
  const branch = sessionManager.getBranch() as PiEntry[];
  // A fork must end before any step whose tool calls are still running, such as the step that starts the fork.
  const step = branch.findLastIndex(({ message }) => message?.role === "assistant");
  const isUnfinished = by === "model" || branch[step]?.message?.stopReason === "toolUse";
  const spoken = branch.slice(0, isUnfinished ? step : undefined);

  const file = sessionManager.getSessionFile();
  const leaf = spoken.some(({ message }) => message && message.role !== "system")
    ? spoken.at(-1)?.id
    : undefined;
  return {
    model: model && model.provider !== "unknown" ? `${model.provider}/${model.id}` : undefined,
    conversation: file && leaf ? { file, leaf, cwd } : undefined,
  };
}

/**
 * Returns the trust to request. pi also trusts a project in which it found nothing to ask about, so pi's trust alone is
 * not an approval.
 */
function trustOf(context: ExtensionContext): StartRequest["trust"] {
  const flags = process.argv.slice(2, process.argv.includes("--") ? process.argv.indexOf("--") : undefined);
  if (!context.isProjectTrusted()) return "deny";
  if (flags.includes("--approve") || flags.includes("-a")) return "approve";
  return context.hasUI ? "ask" : "unattended";
}

async function askTrust({ ui }: ExtensionContext, question: string): Promise<boolean | undefined> {
  const answer = await ui.select(plainText(question), ["Trust", "Do not trust"]);
  return answer === undefined ? undefined : answer === "Trust";
}

const pollMs = 1000;

/** Watches a run of this session again when the user has resumed it. Returns the function that stops the polling. */
function followResumedRuns({ leadContext, registry, watcher }: Delegation): () => void {
  const folder = resumedRunsFolder(leadContext.project.store, leadContext.id);
  const inFlight = new Set<string>();

  const follow = async (run: string): Promise<void> => {
    inFlight.add(run);
    try {
      await watcher.follow(run, async () => {});
      rmSync(join(folder, run), { force: true });
    } catch {
      // No host could be reached. The file stays, so the next poll tries again.
    }
    inFlight.delete(run);
  };
  const poll = (): void => {
    const runs = registry.all.length > 0 && existsSync(folder) ? readdirSync(folder) : [];
    for (const run of runs) if (registry.all.includes(run) && !inFlight.has(run)) void follow(run);
  };

  poll();
  const timer = setInterval(poll, pollMs).unref();
  return () => clearInterval(timer);
}
