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

/** As long as a pi of its own has between SIGTERM and SIGKILL. */
const politeMs = 2000;

/** What would be a process's own. */
interface Share {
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

const contexts = new AsyncLocalStorage<Share>();

/**
 * Gives the code of each tenant, pi's and its extensions', an environment, a folder and a crash of its own. So
 * whatever a tenant starts bears its mark, and can be ended with it.
 */
export function divideProcess(): void {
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

  // pi sets its HTTP timeouts for the whole process, after the point at which a pool takes over.
  const dispatcher = Reflect.get(globalThis, Symbol.for("undici.globalDispatcher.2")) as
    | Dispatcher
    | undefined;
  const dispatch = dispatcher?.dispatch.bind(dispatcher);
  if (dispatcher && dispatch) {
    dispatcher.dispatch = (options, handler) => {
      const ms = contexts.getStore()?.idleTimeoutMs();
      return dispatch(
        ms === undefined ? options : { ...options, headersTimeout: ms, bodyTimeout: ms },
        handler,
      );
    };
  }

  process.on("uncaughtException", (error) => {
    const context = contexts.getStore();
    if (context) return context.exit(error);

    console.error(error);
    exit(1);
  });
}

/** One attempt in a pool. */
export class PooledSession {
  private readonly sdk: Sdk;
  private readonly library: PiLibrary;
  private readonly leaving = Promise.withResolvers<unknown>();
  private isLeaving = false;
  private session: AgentSession | undefined;

  constructor(sdk: Sdk, library: PiLibrary) {
    this.sdk = sdk;
    this.library = library;
  }

  leave(error?: unknown): void {
    this.isLeaving = true;
    this.leaving.resolve(error);
  }

  /** Resolves once a login that it was refreshing is saved. The old token is spent, so the pool must stay until then. */
  async finishLogin(): Promise<void> {
    const timeout = sleep(limits.loginRefreshMs, undefined, { ref: false });
    // A refresh that fails has nothing to save.
    await Promise.race([this.session?.modelRuntime.settleCredentialWrites(), timeout]).catch(() => {});
  }

  /** Resolves once it has left, and can write no more to its session. */
  live(spec: ProcessSpec): Promise<void> {
    const env = { ...process.env, ...spec.env, PWD: spec.cwd };

    const context: Share = {
      env,
      cwd: spec.cwd,
      exit: (error) => this.leave(error),
      idleTimeoutMs: () => this.session?.settingsManager.getHttpIdleTimeoutMs(),
    };

    return contexts.run(context, async () => {
      const bridge = openBridge(this.library);
      this.start(spec, (pi) => bridge?.attach(pi)).catch((error: unknown) => this.leave(error));
      const error = await this.leaving.promise;
      bridge?.close();

      // Neither a full disk nor an extension that fails to shut down may keep it here.
      await Promise.race([this.session && closeSession(this.session), sleep(politeMs)]).catch(() => {});
      if (this.session) killSession(this.session);
      if (error) await appendFile(spec.stderrFile, `${messageOf(error)}\n`, { mode: 0o600 }).catch(() => {});
    });
  }

  private async start({ args }: ProcessSpec, bridge: ExtensionFactory): Promise<void> {
    const session = await openSession(this.sdk, {
      args,
      bridge,
      isWanted: () => !this.isLeaving,
    });
    if (this.isLeaving) return killSession(session);

    this.session = session;
    // Not "print", in which extensions expect no more than one turn.
    await session.bindExtensions({ mode: "rpc", shutdownHandler: () => this.leave() });
  }
}
