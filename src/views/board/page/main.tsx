import { type JSX, render } from "preact";
import type { BoardModel, ToPage } from "../messages.ts";
import { Child, type Details } from "./child.tsx";
import { noteReceipt } from "./drafts.ts";
import { idOf, post, savedState, saveState } from "./editor.ts";
import { Lanes } from "./lanes.tsx";
import { Header } from "./parts.tsx";

interface State {
  board?: BoardModel;
  details: Details;
}

/** A growing transcript keeps this many items. The user can load the dropped items again. */
const maxItems = 600;
const noDetails: Details = { items: [], hasEarlier: false };

function reduce({ board, details }: State, message: ToPage): State {
  const selected = board?.selected && idOf(board.selected);
  if (message.type === "board") {
    const isSame = message.board.selected && idOf(message.board.selected) === selected;
    return { board: message.board, details: isSame ? details : noDetails };
  }
  return {
    board,
    details: idOf(message) === selected ? { ...details, ...changeOf(details, message) } : details,
  };
}

function changeOf(details: Details, message: Exclude<ToPage, { type: "board" }>): Partial<Details> {
  if (message.type === "texts") return { task: message.task, result: message.result };
  if (message.type === "receipt") return { receipt: message };

  const { where, items, hasEarlier } = message;
  if (where === "latest") return { items, hasEarlier };
  if (where === "before") {
    const first = details.items[0]?.cursor ?? Infinity;
    return { items: [...items.filter(({ cursor }) => cursor < first), ...details.items], hasEarlier };
  }

  const all = [...details.items, ...items];
  return { items: all.slice(-maxItems), hasEarlier: details.hasEarlier || all.length > maxItems };
}

function Page({ board, details }: State): JSX.Element | null {
  if (!board) return null;
  const { selected } = board;

  return (
    <main>
      <div class="run">
        <Header model={board} heading="h1" />
        <Lanes board={board} />
      </div>
      {selected && <Child key={idOf(selected)} child={selected} details={details} />}
    </main>
  );
}

let state: State = { details: noDetails };
const root = document.body.appendChild(document.createElement("div"));

addEventListener("message", ({ data }: MessageEvent<ToPage>) => {
  if (data.type === "receipt") noteReceipt(data, data.isAccepted);
  state = reduce(state, data);
  if (state.board && !savedState().address) saveState({ address: state.board.address });
  render(<Page {...state} />, root);
});
post({ type: "ready" });
