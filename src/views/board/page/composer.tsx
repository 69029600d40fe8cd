import type { JSX } from "preact";
import { useEffect, useState } from "preact/hooks";
import type { Field } from "../../../api/questions.ts";
import type { ChildModel, ToPage } from "../messages.ts";
import { type Draft, draftName, keepUnsentAnswers, noteSent, readDraft, writeDraft } from "./drafts.ts";
import { post } from "./editor.ts";
import { Icon } from "./parts.tsx";

export type Receipt = ToPage & { type: "receipt" };

const wording = {
  steer: { label: "Steer", hint: "Send a message to the running child" },
  resume: { label: "Resume", hint: "Ask the child for more" },
  answer: { label: "Answer", hint: "Your answer" },
};

/** Shows the box in which the user steers, answers or resumes a child. */
export function Composer({ child, receipt }: { child: ChildModel; receipt?: Receipt }): JSX.Element | null {
  const { run, key, question, takes } = child;
  const name = draftName(child, question?.id);
  const [, setWritten] = useState<Draft>();
  const [isSending, setSending] = useState(false);
  useEffect(() => setSending(false), [receipt]);

  if (!question) keepUnsentAnswers(child);
  const draft = readDraft(name);
  const write = (next: Draft): void => {
    writeDraft(name, next);
    setWritten(next);
  };

  const purpose = question ? "answer" : takes;
  if (!purpose) return null;

  const { label, hint } = wording[purpose];
  const fields = question?.form ?? [{ question: hint }];
  const answers = fields.map((_, index) => {
    const [typed = "", ...chosen] = draft[index] ?? [];
    return [...chosen, typed.trim()].filter(Boolean).join(", ");
  });
  const canSend = !isSending && answers.every(Boolean);

  const send = (): void => {
    if (!canSend) return;
    noteSent(child, name);
    setSending(true);
    post(
      question
        ? { type: "answer", run, key, question: question.id, answers }
        : { type: "say", run, key, text: answers.join() },
    );
  };

  return (
    <div class={question ? "composer asks" : "composer"}>
      {question && (
        <p class="question" role="alert">
          <Icon name="question" tone="asking" />
          <span>{question.message}</span>
        </p>
      )}
      {fields.map((field, index) => (
        <Input
          key={index}
          field={field}
          isTitled={question?.form !== undefined}
          value={draft[index] ?? []}
          onChange={(value) => write(fields.map((_, each) => (each === index ? value : (draft[each] ?? []))))}
          onEnter={send}
        />
      ))}
      <div class="send">
        <span role="status" class={receipt?.isAccepted === false ? "refused" : ""}>
          {receipt?.text}
        </span>
        <button type="button" class="primary" disabled={!canSend} onClick={send}>
          {label}
        </button>
      </div>
    </div>
  );
}

interface InputProps {
  field: Field;
  isTitled: boolean;
  value: string[];
  onChange: (value: string[]) => void;
  onEnter: () => void;
}

function Input({ field, isTitled, value, onChange, onEnter }: InputProps): JSX.Element {
  const { question, options, isMultiple } = field;
  const [typed = "", ...chosen] = value;
  // In a single-choice question, choosing an option clears the typed text, and typing clears the option.
  const write = (text: string): void => onChange(isMultiple ? [text, ...chosen] : [text]);
  const toggle = (option: string): void => {
    const others = chosen.filter((each) => each !== option);
    if (!isMultiple) onChange(["", option]);
    else onChange(chosen.includes(option) ? [typed, ...others] : [typed, ...others, option]);
  };

  const box = (
    <textarea
      rows={1}
      aria-label={options ? `${question} Something else` : question}
      placeholder={options ? "Something else" : isTitled ? "" : question}
      value={typed}
      onInput={(event) => write(event.currentTarget.value)}
      onKeyDown={(event) => {
        if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
        event.preventDefault();
        onEnter();
      }}
    />
  );
  if (!isTitled) return box;

  return (
    <fieldset>
      <legend>{question}</legend>
      {options?.map((option) => (
        <label key={option}>
          <input
            type={isMultiple ? "checkbox" : "radio"}
            name={question}
            checked={chosen.includes(option)}
            onChange={() => toggle(option)}
          />
          {option}
        </label>
      ))}
      {box}
    </fieldset>
  );
}
