import type { JSX } from "preact";
import { useEffect } from "preact/hooks";
import type { BoardModel, StageModel } from "../messages.ts";
import { idOf, post } from "./editor.ts";
import { LookIcon } from "./parts.tsx";

function percent(part: number): string {
  return `${(part * 100).toFixed(2)}%`;
}

function select({ run, key }: StageModel): void {
  post({ type: "select", run, key });
}

/** Shows the lanes as one list. The arrow keys move through the stages. */
export function Lanes({ board: { lanes, ticks, selected, more } }: { board: BoardModel }): JSX.Element {
  const stages = lanes.flatMap((lane) => lane.stages);
  const current = stages.findIndex((stage) => selected && idOf(stage) === idOf(selected));
  const selectedId = selected && idOf(selected);
  useEffect(() => {
    document.getElementById(selectedId ?? "")?.scrollIntoView({ block: "nearest" });
  }, [selectedId]);
  if (stages.length === 0) return <p class="empty">This run has not started any children.</p>;

  const onKeyDown = (event: KeyboardEvent): void => {
    const places: Record<string, number> = {
      ArrowDown: current + 1,
      ArrowUp: current - 1,
      Home: 0,
      End: stages.length - 1,
    };
    const next = stages[places[event.key] ?? -1];
    if (!next) return;

    event.preventDefault();
    select(next);
  };

  return (
    <section class="timeline" aria-label="Timeline">
      <div class="stage axis" aria-hidden="true">
        <div class="track">
          {ticks.map(({ left, label }) => (
            <span key={label} style={{ left: percent(left) }}>
              {label}
            </span>
          ))}
        </div>
      </div>
      <div
        class="lanes"
        role="listbox"
        aria-label="Children"
        tabIndex={0}
        aria-activedescendant={selectedId}
        onKeyDown={onKeyDown}
      >
        {lanes.map(({ id, title, stages: own }) => (
          // biome-ignore lint/a11y/useSemanticElements: a listbox can hold no fieldset
          <div
            key={id}
            class={title ? "lane named" : "lane"}
            role="group"
            aria-label={title && `Lane ${title}`}
          >
            {title && (
              <div class="lane-title" aria-hidden="true">
                {title}
              </div>
            )}
            {own.map((stage) => (
              <Stage key={idOf(stage)} stage={stage} ticks={ticks} isSelected={stage === stages[current]} />
            ))}
          </div>
        ))}
      </div>
      {more && <p class="empty">{more}</p>}
    </section>
  );
}

type StageProps = { stage: StageModel; ticks: BoardModel["ticks"]; isSelected: boolean };

function Stage({ stage, ticks, isSelected }: StageProps): JSX.Element {
  const { title, look, status, depth, duration, cost, bars, restores } = stage;
  const waits = bars.filter(({ kind }) => kind === "waiting");
  const spoken = [...waits, ...restores].map(({ words }) => words).join(", ");

  return (
    // biome-ignore lint/a11y/useKeyWithClickEvents lint/a11y/useFocusableInteractive: the list has the focus, and takes the keys
    <div
      id={idOf(stage)}
      class={`stage ${look}`}
      role="option"
      aria-selected={isSelected}
      onClick={() => select(stage)}
    >
      <div class="name" style={{ paddingLeft: `${depth * 16}px` }}>
        <LookIcon look={look} />
        <span class="title">{title}</span>
        <span class="status">{status}</span>
      </div>
      <div class="track" aria-hidden="true">
        {ticks.map(({ left, label }) => (
          <span key={label} class="tick" style={{ left: percent(left) }} />
        ))}
        {bars.map(({ kind, left, width, words }, index) => (
          <span
            key={index}
            class={`bar ${kind}`}
            title={words}
            style={{ left: percent(left), width: percent(width) }}
          />
        ))}
        {restores.map(({ left, words }, index) => (
          <span key={index} class="restore" title={words} style={{ left: percent(left) }} />
        ))}
      </div>
      <div class="figure duration">{duration}</div>
      <div class="figure cost">{cost}</div>
      <span class="unseen">{spoken}</span>
    </div>
  );
}
