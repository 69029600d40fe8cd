import { hash, randomUUID } from "node:crypto";
import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";
import { delegationTools } from "../../api/child-tools.ts";
import { canonicalJson } from "../../base/json.ts";
import { oneLine } from "../../base/text.ts";

/** A call that takes longer than this is polling for something, and is no sign of a loop. */
const pollingMs = 5000;

interface WatchedCall {
  startedAt: number;
  args: { action?: unknown; async?: unknown };
  /** Whether pi ran the tool. It does not run an unknown tool, a call with invalid arguments or a blocked call. */
  hasRun: boolean;
}

/** Notices a child that makes no progress: it repeats one call with one result, or all of its calls are refused. */
export class LoopWatch {
  private readonly limit: () => number;
  private readonly calls = new Map<string, WatchedCall>();
  private streak = { signature: "", length: 0, tool: "", isWarned: false };

  /** The child is warned at half of the limit. A limit of 0 turns the watch off. */
  constructor(limit: () => number) {
    this.limit = limit;
  }

  attach(pi: ExtensionAPI): void {
    pi.on("tool_execution_start", ({ toolCallId, args }) => {
      this.calls.set(toolCallId, { startedAt: performance.now(), args: args ?? {}, hasRun: false });
    });
    pi.on("tool_result", ({ toolCallId }) => {
      const call = this.calls.get(toolCallId);
      if (call) call.hasRun = true;
    });
    pi.on("tool_execution_end", ({ toolCallId, toolName, result, parentToolCallId }) => {
      const call = this.calls.get(toolCallId);
      this.calls.delete(toolCallId);
      // Calls that the model's script makes count as part of the one call that runs the script.
      if (call && !parentToolCallId) this.count(toolName, call, result?.content);
    });

    pi.on("turn_end", ({ entries, toolResults }) => {
      const limit = this.limit();
      if (limit === 0 || toolResults.length === 0 || this.streak.isWarned || this.streak.length < limit / 2)
        return;

      this.streak.isWarned = true;
      const content = `You have ${this.describe("your")}. Do something different, or end your turn and say what stops you. After ${limit} such calls you will be paused.`;
      const warning = {
        type: "custom_message",
        customType: "pi-lanes-warning",
        content,
        display: true,
      } as const;
      return { entries: [...entries, warning] };
    });
  }

  /** Returns why the child should be paused, if it should. The count then starts again. */
  take(): { id: string; message: string } | undefined {
    const limit = this.limit();
    if (limit === 0 || this.streak.length < limit) return undefined;

    const message = `The child makes no progress: it has ${this.describe("its")}. Steer it and resume it, or stop it.`;
    this.streak = { signature: "", length: 0, tool: "", isWarned: false };
    return { id: randomUUID(), message };
  }

  private count(tool: string, { startedAt, args, hasRun }: WatchedCall, result: unknown): void {
    const isWait = tool === delegationTools.subagent && (args.action === "wait" || args.async === false);
    if ((hasRun && isWait) || performance.now() - startedAt > pollingMs) {
      this.streak = { signature: "", length: 0, tool, isWarned: false };
      return;
    }

    const signature = hasRun ? hash("sha256", canonicalJson([tool, args, result])) : "refused";
    if (signature === this.streak.signature) this.streak.length++;
    else this.streak = { signature, length: 1, tool, isWarned: false };
  }

  private describe(whose: string): string {
    const { signature, length, tool } = this.streak;
    return signature === "refused"
      ? `had ${whose} last ${length} tool calls refused`
      : `made the same call to ${oneLine(tool, 64)} ${length} times in a row, with the same result`;
  }
}
