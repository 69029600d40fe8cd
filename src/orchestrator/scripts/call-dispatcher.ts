import { isStoreFailure, problemOf } from "../../base/errors.ts";
import type { Json } from "../../base/json.ts";
import { continuation } from "../children/continuation.ts";
import { outcomeOf } from "../domain/state.ts";
import type { LaunchCall, RequestCall, ScriptCall } from "../ports/script-engine.ts";
import type { ChildPlan } from "../storage/schemas/plans.ts";
import { signatureOf } from "./drift.ts";
import { type Served, type Serving, serve } from "./requests.ts";

/** Checks a call and plans its children, or throws an error that the script receives. A superseded child that is taken back keeps its plan. */
export type Planner = (call: LaunchCall) => Promise<ChildPlan[]>;

/** Sees that each call of a script is decided once, and the decision recorded. */
export class CallDispatcher {
  private readonly serving: Serving;
  private readonly plan: Planner;
  private readonly onBlockingError: (error: unknown) => void;

  /** `onTrouble` hears of a failure that is not the script's, in a call that was being served meanwhile. */
  constructor(serving: Serving, plan: Planner, onBlockingError: (error: unknown) => void) {
    this.serving = serving;
    this.plan = plan;
    this.onBlockingError = onBlockingError;
  }

  /** Resolves once the call is decided or, if that takes long, under way. */
  async take(call: ScriptCall): Promise<void> {
    if (this.serving.run.state.decidedCalls.has(call.id)) return;

    try {
      if (call.type === "launch") await this.launch(call);
      else this.serve(call);
    } catch (error) {
      this.refuse(call, error);
    }
  }

  private async launch(call: LaunchCall): Promise<void> {
    const { run, signal } = this.serving;
    const plans = await this.plan(call);
    const children = plans.filter(({ key }) => !run.state.children.has(key));
    const adopted = plans.filter((plan) => !children.includes(plan)).map(({ key }) => key);

    const unfinished = adopted
      .map((key) => run.child(key))
      .filter((child) => outcomeOf(child) && !child.success);
    const continued = await Promise.all(
      unfinished.map((child) => continuation(this.serving.services.agent, { run, child })),
    );
    signal.throwIfAborted();
    run.record(
      {
        type: "script.launched",
        call: call.id,
        signature: signatureOf(call),
        children,
        adopted: adopted.length > 0 ? adopted : undefined,
      },
      ...continued.flat(),
    );
  }

  private serve(call: RequestCall): void {
    const served = serve(this.serving, call);

    if (!(served instanceof Promise)) this.answer(call, served);
    else
      served
        .then(
          (late) => this.answer(call, late),
          (error: unknown) => this.refuse(call, error),
        )
        .catch(this.onBlockingError);
  }

  private answer(call: ScriptCall, { value, sets }: Served): void {
    this.serving.signal.throwIfAborted();
    this.serving.run.record({
      type: "script.answered",
      call: call.id,
      signature: signatureOf(call),
      reply: { value: value as Json },
      sets,
    });
  }

  private refuse(call: ScriptCall, error: unknown): void {
    const { run, signal } = this.serving;
    if (signal.aborted || isStoreFailure(error)) throw error;

    const problem = problemOf(error);
    // Only the board would tell of it, and a script need not return that.
    const stage = call.type === "launch" ? call.children[0]?.stage : undefined;
    const lane = stage?.previous && stage.lane;
    if (lane) run.note(`The lane "${lane}" is blocked. ${problem.message}`);
    run.record({
      type: "script.answered",
      call: call.id,
      signature: signatureOf(call),
      reply: { problem },
      lane,
    });
  }
}
