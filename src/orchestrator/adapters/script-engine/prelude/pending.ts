import type { Problem } from "../../../../base/errors.ts";
import type { LaunchCall, ScriptCall, ScriptRequest } from "../../../ports/script-engine.ts";

/** Something that the script has set going, and that only the host can settle. */
export interface Pending {
  /** Made at the call, so that a later failure points at the script's own line. */
  site: Error;
  isPending: boolean;
  isObserved: boolean;
}

export function newPending<Value>(): Pending & PromiseWithResolvers<Value> {
  return { site: new Error(), isPending: true, isObserved: false, ...Promise.withResolvers<Value>() };
}

/** Calls that the host has yet to hear of. */
export const calls: ScriptCall[] = [];
let callCount = 0;

/** Gives the call's id. */
export function send(call: Omit<LaunchCall, "id"> | ScriptRequest): number {
  calls.push({ ...call, id: ++callCount });
  return callCount;
}

/** The codes of the errors that we threw into the script, for when it lets one escape. */
export const errorCodes = new WeakMap<object, Problem["code"]>();

export function failure({ site }: Pending, { code, message }: Problem): Error {
  const error = Object.assign(new Error(message), { stack: site.stack });
  errorCodes.set(error, code);
  return error;
}

/** `await` bypasses `then` on a plain promise, but not on a subclass. */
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
