import { appendFileSync, existsSync, readFileSync, utimesSync } from "node:fs";
import { messageIdsIn, messageType } from "../../src/pi-support/session-entries.ts";

export const costPerRequest = 1;

/** A fake agent's session file, in pi's format. Like a model, the agent knows only what this file holds. */
export class Conversation {
  constructor(file, scheduler) {
    Object.assign(this, { file, scheduler });
    const lines = existsSync(file) ? readFileSync(file, "utf8").trim().split("\n") : [];
    this.entries = lines.map((line) => JSON.parse(line)).filter(({ type }) => type !== "session");
  }

  /** The words that tell the agent what to do, from the first prompt. */
  get task() {
    return /<<(.*?)>>/.exec(this.entries[0].message.content)[1];
  }

  get messageIds() {
    return messageIdsIn(this.entries);
  }

  /** Everything that the agent has been told. */
  get texts() {
    return this.entries.flatMap(
      ({ content, message }) => content ?? (message?.role === "user" ? message.content : []),
    );
  }

  /** Whether the model's response for this step has been saved. */
  hasPaidFor(step) {
    return this.entries.some(({ paidFor }) => paidFor === step);
  }

  usage(inheritedEntries) {
    const requests = this.entries.slice(inheritedEntries).filter(({ isPaid }) => isPaid).length;
    return { tokens: requests * 100, costUsd: requests * costPerRequest };
  }

  /** What the agent has noted under this name, oldest first. */
  notes(name) {
    return this.entries.flatMap(({ data }) => data?.[name] ?? []);
  }

  note(name, value) {
    this.#append({ type: "custom", data: { [name]: value } });
  }

  addPrompt(text) {
    this.#append({ message: { role: "user", content: text } });
  }

  addMessage({ id, text }) {
    this.#append({
      type: "custom_message",
      customType: messageType,
      content: text,
      details: { letters: [id] },
    });
  }

  addCall(step, name) {
    const content = [{ type: "toolCall", id: step, name }];
    this.#append({
      isPaid: true,
      paidFor: step,
      message: { role: "assistant", content, stopReason: "toolUse" },
    });
  }

  addResult(step, toolName) {
    this.#append({ message: { role: "toolResult", toolCallId: step, toolName, content: "done" } });
  }

  addAnswer(text) {
    this.#append({
      isPaid: true,
      paidFor: "answer",
      message: { role: "assistant", content: text, stopReason: "stop" },
    });
  }

  addError(errorMessage) {
    this.#append({ message: { role: "assistant", content: [], stopReason: "error", errorMessage } });
  }

  #append(fields) {
    const time = new Date(this.scheduler.now);
    const entry = {
      type: "message",
      id: String(this.entries.length),
      timestamp: time.toISOString(),
      ...fields,
    };
    this.entries.push(entry);
    appendFileSync(this.file, `${JSON.stringify(entry)}\n`);
    utimesSync(this.file, time, time);
  }
}
