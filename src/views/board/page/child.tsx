import type { JSX } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";
import type { ChildModel, TranscriptRow } from "../messages.ts";
import { Composer, type Receipt } from "./composer.tsx";
import { post } from "./editor.ts";
import { Header, Markdown } from "./parts.tsx";
import { Transcript } from "./transcript.tsx";

/** What the page has received about the selected child, in addition to its row. */
export interface Details {
  task?: string;
  result?: string;
  items: TranscriptRow[];
  hasEarlier: boolean;
  receipt?: Receipt;
}

/** The transcript scrolls to new items while the view is within this many pixels of the end. */
const followsWithin = 40;

export function Child({ child, details }: { child: ChildModel; details: Details }): JSX.Element {
  const { run, key, title, question } = child;
  const { task, result, items, hasEarlier, receipt } = details;
  const scroller = useRef<HTMLDivElement>(null);
  const isFollowing = useRef(true);

  useLayoutEffect(() => {
    if (scroller.current && isFollowing.current) scroller.current.scrollTop = scroller.current.scrollHeight;
  }, [items, result, task, question?.id]);

  const noteScroll = ({ currentTarget }: { currentTarget: HTMLElement }): void => {
    const { scrollHeight, scrollTop, clientHeight } = currentTarget;
    isFollowing.current = scrollHeight - scrollTop - clientHeight < followsWithin;
  };

  return (
    <section class="child" aria-label={title}>
      <Header model={child} heading="h2" place={{ run, key }} />
      <div
        class="conversation"
        ref={scroller}
        role="log"
        aria-live="off"
        aria-label="Transcript"
        // biome-ignore lint/a11y/noNoninteractiveTabindex: the user must be able to scroll with the keyboard
        tabIndex={0}
        onScroll={noteScroll}
      >
        <h3>Task</h3>
        <p class="said">{task}</p>
        {hasEarlier && (
          <button
            type="button"
            class="link"
            onClick={() => post({ type: "earlier", before: items[0]?.cursor ?? 0 })}
          >
            Show earlier messages
          </button>
        )}
        <Transcript items={items} shownApart={[task, result]} />
        {result !== undefined && (
          <>
            <h3>Result</h3>
            <Markdown text={result} />
          </>
        )}
      </div>
      <Composer key={question?.id} child={child} receipt={receipt} />
    </section>
  );
}
