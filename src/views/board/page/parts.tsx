import MarkdownIt from "markdown-it";
import type { JSX } from "preact";
import { useMemo } from "preact/hooks";
import type { BoardModel, Button, Look, Place } from "../messages.ts";
import { post } from "./editor.ts";

const lookIcons: Record<Look, string> = {
  pending: "circle-large-outline",
  running: "loading codicon-modifier-spin",
  paused: "debug-pause",
  asking: "question",
  silent: "warning",
  throttled: "watch",
  complete: "pass",
  failed: "error",
  stopped: "circle-slash",
};

export function Icon({ name, tone = "" }: { name: string; tone?: string }): JSX.Element {
  return <span class={`codicon codicon-${name} ${tone}`} aria-hidden="true" />;
}

export function LookIcon({ look }: { look: Look }): JSX.Element {
  return <Icon name={lookIcons[look]} tone={look} />;
}

type ButtonsProps = { buttons: Button[]; place?: Place; of: string };

export function Buttons({ buttons, place, of }: ButtonsProps): JSX.Element {
  return (
    <div class="buttons">
      {buttons.map(({ command, title, icon }) => (
        <button
          key={command}
          type="button"
          class="tool"
          title={title}
          aria-label={`${title}: ${of}`}
          onClick={() => post({ type: "command", command, place })}
        >
          <Icon name={icon} />
          <span class="caption">{title}</span>
        </button>
      ))}
    </div>
  );
}

export function Remarks({ remarks }: Pick<BoardModel, "remarks">): JSX.Element {
  return (
    <>
      {remarks.map(({ level, text }) => (
        <p key={text} class={`remark ${level}`}>
          <Icon name={level} />
          <span>{text}</span>
        </p>
      ))}
    </>
  );
}

// A model's text is formatted, but must not fetch or link to anything. HTML, images and links stay as plain text.
const markdown = new MarkdownIt({ html: false }).disable(["image", "link", "autolink", "reference"]);
// A model's headings must not become part of the page's outline.
markdown.renderer.rules.heading_open = () => '<p class="heading">';
markdown.renderer.rules.heading_close = () => "</p>";

export function Markdown({ text }: { text: string }): JSX.Element {
  const html = useMemo(() => markdown.render(text), [text]);
  return <div class="markdown" dangerouslySetInnerHTML={{ __html: html }} />;
}
