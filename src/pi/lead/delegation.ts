import type { ExtensionAPI, ExtensionContext } from "@earendil-works/pi-coding-agent";
import { delegationTools } from "../../api/child-tools.ts";
import type { Delegator, HostApi, RetryRequest, StartRequest } from "../../api/methods.ts";
import type { ParentContext } from "../../api/params.ts";
import type { RunDetail } from "../../api/runs.ts";
import { hasCode, LanesError } from "../../base/errors.ts";
import { newId } from "../../base/ids.ts";
import { nameSome, oneLine, plainText } from "../../base/text.ts";
import { findCallerPane } from "../../client/caller-pane.ts";
import type { Client, ClientOptions } from "../../client/client.ts";
import { type AskAboutEdits, editChoices, requestRun, withTrust } from "../../client/start-run.ts";
import { piAsksAbout } from "../../config/guarded-files.ts";
import type { TranscriptEntry } from "../../pi-support/session-entries.ts";
import { portableEnvironment } from "../../platform/environment.ts";
import type { Project } from "../../platform/project.ts";
import { type Inbox, isPrinting } from "../inbox.ts";
import { RunRegistry } from "./registry.ts";
import { followResumedRuns } from "./resumed-runs.ts";
import { RunWatcher } from "./watcher.ts";

type Credentials = Pick<StartRequest, "env" | "trust" | "delegator" | "callerPane">;
type Given = "id" | keyof Credentials;
export type StartCall = Omit<StartRequest, Given>;
export type DelegationRequest = StartCall | Omit<RetryRequest, Given>;

/** What differs between a lead and a child that delegates. */
export interface LeadContext {
  /** Owns the runs. */
  id: string;
  /** The ids that this conversation had in the runs that a retry continues. */
  earlierIds?: string[];
  project: Project;
  /** Our installed files. */
  packageFolder: string;
  identity: () => Delegator["is"];
  reach: Pick<ClientOptions, "spawnHost" | "timeoutMs">;
  /** Wraps each wait of a tool. */
  awaiting: (wait: () => Promise<boolean>) => Promise<boolean>;
}

/** As pi found each folder when it first opened it. What a checkout has brought since, nobody has vouched for. */
const wasAskedAbout = new Map<string, boolean>();

/** One session's dealings with the runs that it starts. It ends with the session, and on a reload. */
export class Delegation {
  readonly pi: ExtensionAPI;
  readonly context: ExtensionContext;
  readonly leadContext: LeadContext;
  readonly inbox: Inbox;
  readonly registry: RunRegistry;
  readonly watcher: RunWatcher;
  readonly env = portableEnvironment(process.env);
  /** Our `subagent_supervisor` is not the one that pi gives its model. */
  isDisplaced = false;
  isClosed = false;
  private readonly stopLooking: () => void;

  constructor(pi: ExtensionAPI, context: ExtensionContext, inbox: Inbox, leadContext: LeadContext) {
    this.pi = pi;
    this.context = context;
    this.inbox = inbox;
    this.leadContext = leadContext;
    if (!wasAskedAbout.has(context.cwd)) wasAskedAbout.set(context.cwd, piAsksAbout(context.cwd));
    this.registry = new RunRegistry(pi, context, leadContext.id, leadContext.earlierIds);
    const isLead = "lead" in leadContext.identity();
    this.watcher = new RunWatcher({
      registry: this.registry,
      inbox,
      reach: { ...leadContext.reach, store: leadContext.project.store },
      env: isLead ? this.env : undefined,
      reader: () => ({
        canReply: !this.isDisplaced && pi.getActiveTools().includes(delegationTools.replies),
        isUnattended: !isLead || isPrinting(context),
      }),
    });
    this.stopLooking = followResumedRuns(this);
  }

  /** What the host must know of us to start anything. */
  credentials(by: "person" | "model"): Credentials {
    const { context, pi } = this;
    const delegator = {
      is: this.leadContext.identity(),
      parentContext: parentContextOf(context, by),
      mayUseGates: by === "person" || pi.getActiveTools().includes("bash"),
      vouchedFor: wasAskedAbout.get(context.cwd) ? context.cwd : undefined,
    };
    return { env: this.env, trust: trustOf(context), delegator, callerPane: findCallerPane(process.env) };
  }

  start(order: DelegationRequest, by: "person" | "model"): Promise<RunDetail> {
    const id = newId();
    const request = { ...order, ...this.credentials(by) };
    // A model gets the refusal, which says what it can do.
    const canAsk = by === "person" && this.context.hasUI;
    const askAboutEdits: AskAboutEdits = async (cause) => {
      const answer = await this.context.ui.select(plainText(cause), Object.values(editChoices));
      return answer === undefined ? undefined : answer === editChoices.include;
    };
    return this.watcher.follow(id, (client) =>
      this.trusting(client, () => requestRun(client, id, request, canAsk ? askAboutEdits : undefined)),
    );
  }

  /** Asks the person about the project's trust, if the request needs that decided. */
  async trusting<Value>(client: Client, send: () => Promise<Value>): Promise<Value> {
    const value = await withTrust(client, this.env, send, (question) => askTrust(this.context, question));
    if (value) return value;
    throw new LanesError(
      "cancelled",
      "Nothing was started: the person has not said whether the project is trusted.",
    );
  }

  ask<Method extends keyof HostApi>(
    method: Method,
    params: HostApi[Method]["params"],
  ): Promise<HostApi[Method]["result"]> {
    return this.watcher.using((client) => client.call(method, params));
  }

  /** Newest first. */
  async ownRuns(ids = this.registry.all): Promise<RunDetail[]> {
    if (ids.length === 0) return [];

    const found = await this.watcher.using((client) =>
      Promise.all(
        ids.map((run) =>
          client.call("run.get", { run }).catch((error: unknown) => {
            if (!hasCode(error, "not_found", "record_damaged")) throw error;
          }),
        ),
      ),
    );
    return found.filter((run) => run !== undefined).reverse();
  }

  /** A run that this session started, or one nested in such a run, by the start of its id. */
  async find(prefix: string): Promise<{ run: RunDetail; own: string }> {
    const direct = await this.ownRuns(this.registry.all.filter((id) => id.startsWith(prefix)));
    const own = direct.length > 0 ? direct : await this.ownRuns();
    const [match, other] = own.flatMap((root) =>
      [root, ...root.nested].filter(({ id }) => id.startsWith(prefix)).map(({ id }) => ({ id, root })),
    );

    if (!match || other) {
      const cause = match
        ? `More than one run starts with "${prefix}"`
        : `You have started no run "${oneLine(prefix)}"`;
      throw new LanesError(
        "not_found",
        `${cause}. Your runs: ${nameSome(own.map(({ id }) => id)) || "none"}.`,
      );
    }

    const { id, root } = match;
    const run = id === root.id ? root : await this.ask("run.get", { run: id });
    return { run, own: root.id };
  }

  close(): void {
    this.isClosed = true;
    this.stopLooking();
    this.watcher.close();
  }
}

function parentContextOf(
  { model, sessionManager, cwd }: ExtensionContext,
  by: "person" | "model",
): ParentContext {
  const branch = sessionManager.getBranch() as TranscriptEntry[];
  // A fork ends before any step whose calls are still under way, such as the one that starts it.
  const step = branch.findLastIndex(({ message }) => message?.role === "assistant");
  const isUnderWay = by === "model" || branch[step]?.message?.stopReason === "toolUse";
  const spoken = branch.slice(0, isUnderWay ? step : undefined);

  const file = sessionManager.getSessionFile();
  const leaf = spoken.some(({ message }) => message && message.role !== "system")
    ? spoken.at(-1)?.id
    : undefined;
  return {
    model: model && model.provider !== "unknown" ? `${model.provider}/${model.id}` : undefined,
    conversation: file && leaf ? { file, leaf, cwd } : undefined,
  };
}

/** pi also calls a project trusted when it found nothing there to ask about, so that alone approves nothing. */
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
