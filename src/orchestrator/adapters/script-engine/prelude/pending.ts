import type { Problem } from "../../../../base/errors.ts";
import type { LaunchCall, ScriptCall, ScriptRequest } from "../../../ports/script-engine.ts";

/** A call that the script has made, and that only the host can settle. */
export interface Pending {
  /** Created at the call, so that the stack of a later failure points at the script's own line. */
  site: Error;
  isPending: boolean;
  isObserved: boolean;
}

export function newPending<Value>(): Pending & PromiseWithResolvers<Value> {
  return { site: new Error(), isPending: true, isObserved: false, ...Promise.withResolvers<Value>() };
}

/** Calls that have not been sent to the host yet. */
export const calls: ScriptCall[] = [];
let callCount = 0;

/** Queues a call for the host, and returns its id. */
export function send(call: Omit<LaunchCall, "id"> | ScriptRequest): number {
  calls.push({ ...call, id: ++callCount });
  return callCount;
}

/** The codes of the errors that we threw into the script. The run uses the code if the script does not catch one. */
export const errorCodes = new WeakMap<object, Problem["code"]>();

export function failure({ site }: Pending, { code, message }: Problem): Error {
  const error = Object.assign(new Error(message), { stack: site.stack });
  errorCodes.set(error, code);
  return error;
}

/** A promise that notices when it is awaited. `await` bypasses `then` on a plain promise, but not on a subclass. */
export class Watched<Value> extends Promise<Value> {
  watched: Pending[] = [];

  static override get [Symbol.species](): PromiseConstructor {
    return Promise;
  }

  static over<Value>(watched: Pending[], promise: Promise<Value>): Watched<Value> {
    return Object.assign(new Watched<Value>((resolve) => resolve(promise)), { watched });
  }

  // biome-ignore lint/suspicious/noThenProperty: this is a promise
  override then<Fulfilled = Value, Rejected = never>(
    onFulfilled?: ((value: Value) => Fulfilled | PromiseLike<Fulfilled>) | null,
    onRejected?: ((reason: unknown) => Rejected | PromiseLike<Rejected>) | null,
  ): Promise<Fulfilled | Rejected> {
    for (const each of this.watched) each.isObserved = true;
    return super.then(onFulfilled, onRejected);
  }
}
