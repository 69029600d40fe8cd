import { type ClientApi, type HostApi, hostParams } from "../../api/methods.ts";
import { describeIssues, LanesError } from "../../base/errors.ts";
import type { Handlers, Peer } from "../../platform/peer.ts";
import { type ClientRole, checkAllowed } from "./authorization.ts";

/** One client's connection to the host. Every call is parsed here, before any handler sees it. */
export class Session {
  readonly peer: Peer<ClientApi>;
  /** Set by `hello`, which must come first. */
  role: ClientRole | undefined;
  callsUnderWay = 0;
  private readonly handlers: Handlers<HostApi>;

  constructor(
    connect: (answer: (method: string, params: unknown) => Promise<unknown>) => Peer<ClientApi>,
    handlersFor: (session: Session) => Handlers<HostApi>,
    { beforeCall, onAnswered }: { beforeCall: () => void; onAnswered: (error?: unknown) => void },
  ) {
    const answer = async (method: string, params: unknown): Promise<unknown> => {
      // A ping may come before `hello`, and must not keep an idle host alive.
      if (method === "host.ping") return this.handlers[method]({});

      this.callsUnderWay++;
      let failure: unknown;
      try {
        beforeCall();
        return await this.answer(method, params);
      } catch (error) {
        failure = error;
        throw error;
      } finally {
        this.callsUnderWay--;
        onAnswered(failure);
      }
    };
    this.peer = connect(answer);
    this.handlers = handlersFor(this);
  }

  private answer(name: string, params: unknown): unknown {
    if (!Object.hasOwn(hostParams, name) || (!this.role && name !== "hello")) {
      throw new LanesError(
        "usage",
        `The host does not answer "${name}" on this connection. Update Pi Lanes, and restart its host.`,
      );
    }

    const method = name as keyof HostApi;
    if (this.role) checkAllowed(this.role, method);

    const parsed = hostParams[method].safeParse(params);
    if (!parsed.success)
      throw new LanesError("bad_input", `Invalid request. ${describeIssues(parsed.error)}.`);
    return this.handlers[method](parsed.data as never);
  }
}
