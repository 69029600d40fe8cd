import type { JSX } from "preact";
import { useState } from "preact/hooks";
import type { TranscriptRow } from "../messages.ts";
import { Icon, Markdown } from "./parts.tsx";

type Call = TranscriptRow["calls"][number];
type TranscriptProps = { items: TranscriptRow[]; shownApart: (string | undefined)[] };

/** Shows each tool result inside its call. The texts in `shownApart` (the task and the result) are skipped. */
export function Transcript({ items, shownApart }: TranscriptProps): JSX.Element {
  const results = new Map<Call, TranscriptRow>();
  const open = new Map<string, Call>();
  for (const item of items) {
    for (const call of item.calls) open.set(call.id, call);
    const call = item.call && open.get(item.call.id);
    if (call) results.set(call, item);
  }
  const folded = new Set(results.values());

  return (
    <>
      {items
        .filter((item) => !folded.has(item))
        .map((item) => (
          <div key={item.cursor} class={`entry ${item.role}`}>
            {item.call ? (
              <Tool call={{ ...item.call, gist: "", args: "" }} result={item} />
            ) : (
              !shownApart.includes(item.text) && <Text item={item} />
            )}
            {item.calls.map((call) => (
              <Tool key={call.id} call={call} result={results.get(call)} />
            ))}
          </div>
        ))}
    </>
  );
}

function Text({ item: { role, text, isError } }: { item: TranscriptRow }): JSX.Element | null {
  if (text.trim() === "") return null;
  if (role === "assistant" && !isError) return <Markdown text={text} />;
  return <p class={isError ? "remark error" : "said"}>{text}</p>;
}

function Tool({ call, result }: { call: Call; result?: TranscriptRow }): JSX.Element {
  const [isOpen, setOpen] = useState(false);
  const [icon, state] = !result
    ? ["ellipsis", "no result yet"]
    : result.isError
      ? ["error", "failed"]
      : ["check", "done"];

  return (
    <details class="call" onToggle={(event) => setOpen(event.currentTarget.open)}>
      <summary>
        <Icon name={isOpen ? "chevron-down" : "chevron-right"} />
        <span class="title">{call.name}</span>
        <span class="gist">{call.gist}</span>
        <Icon name={icon} tone={result?.isError ? "failed" : ""} />
        <span class="unseen">{state}</span>
      </summary>
      {isOpen && [call.args, result?.text].map((text, index) => text && <pre key={index}>{text}</pre>)}
    </details>
  );
}
