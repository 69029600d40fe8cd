import * as z from "zod";
import type { Json } from "../base/json.ts";

// A child's conversation, in a format that is the same for every kind of agent.

/** A position in a transcript, where 0 is the start. It stays valid when the transcript grows or the host changes. */
const cursor = z.int().min(0);

export const transcriptRange = z.object({
  /** Whether the page holds the first or the last items of the range. Only `last` omits very large entries. */
  take: z.enum(["first", "last"]),
  after: cursor,
  /** Only `last` uses this. The default is the end of the transcript. */
  before: cursor.optional(),
});
export type TranscriptRange = z.infer<typeof transcriptRange>;

export interface TranscriptItem {
  /** The position at which the item starts. */
  cursor: number;
  /** A `message` is one that Pi Lanes delivered, such as a steer. `omitted` replaces an entry that is too large. */
  role: "user" | "message" | "assistant" | "toolResult" | "omitted";
  /** The time, in ISO format. */
  at?: string;
  text: string;
  calls: { id: string; name: string; args?: Json }[];
  /** For a tool result: the call that it answers, and whether that call failed. */
  result?: { id: string; name: string; isError?: boolean };
  /** The error with which the model's response ended. */
  error?: string;
}

/** A page has a bounded size. It never includes an entry that the agent is still writing. */
export interface TranscriptPage {
  items: TranscriptItem[];
  /** Pass `start` as `before` to read earlier items, and `end` as `after` to read later ones. */
  start: number;
  end: number;
  /** The page reached its size limit, so the range may have more items. */
  hasMore: boolean;
}
