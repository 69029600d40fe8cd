import { once } from "node:events";
import { connect, type Socket } from "node:net";
import { createInterface } from "node:readline";
import * as z from "zod";
import { hasCode, LanesError, messageOf } from "../../../../base/errors.ts";

// The part of Herdr's socket API that we use, as of Herdr 0.8.2.

const tokens = z.record(z.string(), z.string()).default({});
const ok = z.unknown();

const results = {
  "layout.apply": z.object({ layout: z.object({ focused_pane_id: z.string() }) }),
  "pane.get": z.object({
    pane: z.object({
      terminal_id: z.string(),
      agent: z.string().nullish(),
      agent_status: z.string(),
      agent_session: z.object({ value: z.string() }).nullish(),
      tokens,
    }),
  }),
  "pane.process_info": z.object({
    process_info: z.object({
      foreground_processes: z
        .array(
          z.object({
            pid: z.int(),
            name: z.string(),
            argv0: z.string().nullish(),
            argv: z.array(z.string()).nullish(),
          }),
        )
        .default([]),
    }),
  }),
  "pane.focus": ok,
  "pane.close": ok,
  "pane.report_agent": ok,
  "pane.release_agent": ok,
  "pane.report_metadata": ok,
  "workspace.get": z.object({ workspace: z.object({ tokens }) }),
  "workspace.report_metadata": ok,
};

type Method = keyof typeof results;
export type HerdrResult<Name extends Method> = z.infer<(typeof results)[Name]>;

const reply = z.object({
  result: z.unknown().optional(),
  error: z.object({ code: z.string(), message: z.string() }).optional(),
});
type Reply = z.infer<typeof reply>;

const answersWithinMs = 5000;
const reconnectMs = 500;
/** How long we watch a server after its last use. This is longer than the time between two refreshes of tokens. */
const interestMs = 5 * 60 * 1000;

/** A client for whichever Herdr server listens on one socket. */
export class HerdrServer {
  /** Increases whenever a server appears or disappears. */
  epoch = 0;
  /** When a server last disappeared, by `performance.now()`. */
  lostAt = -Infinity;
  /** Nothing listened at the last request. A server that is slow or answers badly does not count as absent. */
  isAbsent = false;
  private readonly path: string;
  private readonly closing: AbortSignal;
  private readonly onChange: () => void;
  private isWatching = false;
  private usedAt = 0;

  constructor(path: string, closing: AbortSignal, onChange: () => void) {
    this.path = path;
    this.closing = closing;
    this.onChange = onChange;
  }

  /** Returns `undefined` if there is no such pane or workspace. Rejects with `no_backend` on any other failure. */
  async ask<Name extends Method>(method: Name, params: object): Promise<HerdrResult<Name> | undefined> {
    this.usedAt = performance.now();
    if (!this.isWatching) this.watch();

    const socket = connect({ path: this.path, signal: this.closing });
    try {
      const { result, error } = await exchange(socket, method, params);
      this.isAbsent = false;
      if (error?.code.endsWith("_not_found")) return undefined;
      if (error) throw new Error(error.message);
      return results[method].parse(result) as HerdrResult<Name>;
    } catch (error) {
      this.isAbsent = hasCode(error, "ENOENT", "ECONNREFUSED");
      throw new LanesError("no_backend", `Herdr did not answer ${method}: ${messageOf(error)}`, error);
    } finally {
      socket.destroy();
    }
  }

  /** Subscribes to an event only to notice when the connection ends. */
  private watch(): void {
    this.isWatching = !this.closing.aborted && performance.now() - this.usedAt < interestMs;
    if (!this.isWatching) return;

    const socket = connect({ path: this.path, signal: this.closing }).unref();
    socket.once("close", () => setTimeout(() => this.watch(), reconnectMs).unref());

    const onStarted = ({ error }: Reply): void => {
      if (error) return void socket.destroy();
      socket.resume().once("close", () => {
        this.lostAt = performance.now();
        this.announce();
      });
      this.announce();
    };
    const subscriptions = [{ type: "workspace.closed" }];
    exchange(socket, "events.subscribe", { subscriptions }).then(onStarted, () => socket.destroy());
  }

  private announce(): void {
    this.epoch++;
    if (!this.closing.aborted) this.onChange();
  }
}

async function exchange(socket: Socket, method: string, params: object): Promise<Reply> {
  const lines = createInterface(socket);
  const timer = setTimeout(() => socket.destroy(new Error("it took too long")), answersWithinMs);
  // An error after the reply closes the socket, and callers need to know no more than that.
  socket.on("error", () => {}).write(`${JSON.stringify({ id: "pi-lanes", method, params })}\n`);

  try {
    const [line] = await Promise.race([once(lines, "line"), once(lines, "close")]);
    if (line === undefined) throw new Error("it closed the connection");
    return reply.parse(JSON.parse(line));
  } finally {
    clearTimeout(timer);
    lines.close();
  }
}
