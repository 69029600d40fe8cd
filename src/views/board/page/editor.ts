import type { BoardModel, FromPage, Place } from "../messages.ts";

/** VS Code keeps this while the page is hidden, and through a reload. */
interface SavedState {
  address?: BoardModel["address"];
  /** The user's unsent text, by child and question. */
  drafts?: Record<string, string[][]>;
}

declare function acquireVsCodeApi(): {
  postMessage(message: FromPage): void;
  getState(): SavedState | undefined;
  setState(state: SavedState): void;
};

const editor = acquireVsCodeApi();

export function post(message: FromPage): void {
  editor.postMessage(message);
}

export function savedState(): SavedState {
  return editor.getState() ?? {};
}

export function saveState(change: SavedState): void {
  editor.setState({ ...savedState(), ...change });
}

export function idOf({ run, key }: Place): string {
  return `${run}/${key}`;
}
