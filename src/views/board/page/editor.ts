import type { BoardModel, FromPage, Place } from "../messages.ts";

/** VS Code keeps this while the page is hidden, and through a reload. */
interface Kept {
  address?: BoardModel["address"];
  /** What the person has written and not sent, by child and question. */
  drafts?: Record<string, string[][]>;
}

declare function acquireVsCodeApi(): {
  postMessage(message: FromPage): void;
  getState(): Kept | undefined;
  setState(state: Kept): void;
};

const editor = acquireVsCodeApi();

export function tell(message: FromPage): void {
  editor.postMessage(message);
}

export function kept(): Kept {
  return editor.getState() ?? {};
}

export function keep(change: Kept): void {
  editor.setState({ ...kept(), ...change });
}

export function idOf({ run, key }: Place): string {
  return `${run}/${key}`;
}
