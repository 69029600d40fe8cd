import { AsyncLocalStorage } from "node:async_hooks";
import { appendFile } from "node:fs/promises";
import { setTimeout as sleep } from "node:timers/promises";
import type { AgentSession, ExtensionFactory } from "@earendil-works/pi-coding-agent";
import type { ProcessSpec } from "../../api/bridge.ts";
import { messageOf } from "../../base/errors.ts";
import { limits } from "../../base/limits.ts";
import { openBridge } from "../bridge/index.ts";
import type { PiLibrary } from "../bridge/session.ts";
import type { Sdk } from "./services.ts";
import { closeSession, killSession, openSession } from "./session.ts";

/** A pi in its own process has the same time between SIGTERM and SIGKILL. */
const shutdownMs = 2000;

/** The state that a session would have to itself if it ran in its own process. */
interface SessionContext {
  env: NodeJS.ProcessEnv;
  cwd: string;
  exit: (error?: unknown) => void;
  /** The session's `httpIdleTimeoutMs`, once its settings are read. 0 means no timeout. */
  idleTimeoutMs: () => number | undefined;
}

/** What `fetch` sends its requests through. */
interface Dispatcher {
  dispatch: (options: object, handler: unknown) => boolean;
}

const contexts = new AsyncLocalStorage<SessionContext>();

/**
 * Gives each pooled session, including its extensions, its own environment, working folder and crash handling. Every
 * process that a session starts therefore has that session's owner variable, and can be ended with it.
 */
export function isolateSessions(): void {
  const { env, cwd, exit } = process;
  Object.defineProperty(process, "env", { get: () => contexts.getStore()?.env ?? env });
  process.cwd = () => contexts.getStore()?.cwd ?? cwd();
  process.exit = (code) => {
    const context = contexts.getStore();
    if (!context) return exit(code);

    const error = new Error(`An extension called process.exit(${code ?? ""}).`);
    context.exit(error);
    throw error;
  };

  // pi sets its HTTP timeouts for the whole process, but only after the point at which the pool takes over.
  const dispatcher: Dispatcher | undefined = Reflect.get(globalThis, Symbol.for("undici.globalDispatcher.2"));
  const dispatch = dispatcher?.dispatch.bind(dispatcher);
  if (dispatcher && dispatch) {
    dispatcher.dispatch = (options, handler) => {
      const ms = contexts.getStore()?.idleTimeoutMs();
      const timeouts = ms === undefined ? undefined : { headersTimeout: ms, bodyTimeout: ms };
      return dispatch(timeouts ? { ...options, ...timeouts } : options, handler);
    };
  }

  process.on("uncaughtException", (error) => {
    const context = contexts.getStore();
    if (context) return context.exit(error);

    console.error(error);
    exit(1);
  });
}

export class PooledSession {
  private readonly leaving = Promise.withResolvers<unknown>();
  private isLeaving = false;
  private session: AgentSession | undefined;

  leave(error?: unknown): void {
    this.isLeaving = true;
    this.leaving.resolve(error);
  }

  /** Waits until a login that is being refreshed is saved. The old token is invalid, so the pool must not exit earlier. */
  async finishLogin(): Promise<void> {
    const timeout = sleep(limits.loginRefreshMs, undefined, { ref: false });
    // A refresh that fails has nothing to save.
    await Promise.race([this.session?.modelRuntime.settleCredentialWrites(), timeout]).catch(() => {});
  }

  /** Runs the session. Resolves once the session has ended and can no longer write to its file. */
  run(spec: ProcessSpec, sdk: Sdk, library: PiLibrary): Promise<void> {
    const context: SessionContext = {
      env: { ...process.env, ...spec.env, PWD: spec.cwd },
      cwd: spec.cwd,
      exit: (error) => this.leave(error),
      idleTimeoutMs: () => this.session?.settingsManager.getHttpIdleTimeoutMs(),
    };

    return contexts.run(context, async () => {
      const bridge = openBridge(library);
      this.start(sdk, spec, (pi) => bridge?.attach(pi)).catch((error: unknown) => this.leave(error));
      const error = await this.leaving.promise;
      bridge?.close();

      // Errors are ignored, so that neither a full disk nor a failing extension keeps the session in the pool.
      await Promise.race([this.session && closeSession(this.session), sleep(shutdownMs)]).catch(() => {});
      if (this.session) killSession(this.session);
      if (error) await appendFile(spec.stderrFile, `${messageOf(error)}\n`, { mode: 0o600 }).catch(() => {});
    });
  }

  private async start(sdk: Sdk, { args }: ProcessSpec, bridge: ExtensionFactory): Promise<void> {
    const session = await openSession(sdk, args, bridge, () => !this.isLeaving);
    if (this.isLeaving) return killSession(session);

    this.session = session;
    // The mode is not "print", because extensions expect only one turn there.
    await session.bindExtensions({ mode: "rpc", shutdownHandler: () => this.leave() });
  }
}
