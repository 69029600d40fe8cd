import MarkdownIt from "markdown-it";
import type { JSX } from "preact";
import { useMemo } from "preact/hooks";
import type { HeaderModel, Look, Place } from "../messages.ts";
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

type HeaderProps = { model: HeaderModel; heading: "h1" | "h2"; place?: Place };

/** Shows the title, buttons, facts and remarks of the run or, with `place`, of a child. */
export function Header({ model, heading: Heading, place }: HeaderProps): JSX.Element {
  return (
    <>
      <header>
        <Heading>
          <LookIcon look={model.look} />
          <span class="title">{model.title}</span>
        </Heading>
        <div class="buttons">
          {model.buttons.map(({ command, title, icon }) => (
            <button
              key={command}
              type="button"
              class="tool"
              title={title}
              aria-label={`${title}: ${place ? model.title : "the run"}`}
              onClick={() => post({ type: "command", command, place })}
            >
              <Icon name={icon} />
              <span class="caption">{title}</span>
            </button>
          ))}
        </div>
        <p class="facts">{model.facts}</p>
      </header>
      {model.remarks.map(({ level, text }) => (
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
