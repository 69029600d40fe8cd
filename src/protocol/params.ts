import * as z from "zod";
import type { ErrorCode } from "./errors.ts";
import { limits } from "./limits.ts";

export const backendNames = ["tmux", "terminal"] as const;
export type BackendName = (typeof backendNames)[number];

export const backendChoice = z.enum(["auto", ...backendNames]);

export const childKey = z
  .string()
  .regex(
    /^[A-Za-z0-9][A-Za-z0-9._-]{0,127}$/,
    "must start with a letter or digit and hold at most 128 letters, digits, dots, dashes and underscores",
  );

function fitsInput(text: string): boolean {
  return Buffer.byteLength(text) <= limits.inputBytes;
}

const tooLarge = "is over the limit of 1 MiB; put the bulk in a file and name the file";

export const inputText = z
  .string()
  .refine((text) => text.trim() !== "", "is empty")
  .refine(fitsInput, tooLarge);

const json = z.json();
export type Json = z.infer<typeof json>;

export const scriptArgs = z
  .record(z.string(), json, "must be a JSON object")
  .refine((args) => fitsInput(JSON.stringify(args)), tooLarge);

/** A name that git resolves as a ref. Commit ids and expressions such as `HEAD~1` are not names. */
export const baseRef = z
  .string()
  .refine(
    (ref) => !/^$|^[-/.]|[\p{Cc} ~^:?*[\\]|\.\.|@\{|^@$|[/.]$|^[0-9a-f]{40}$|^[0-9a-f]{64}$/iu.test(ref),
    "must be HEAD or the name of a branch or tag, such as origin/main, not a commit id or an expression",
  );

/** What can be set on a run, as the default for each of its children. */
export const childDefaults = z.strictObject({
  model: z.string().min(1).optional(),
  backend: backendChoice.optional(),
  worktree: z.boolean().optional(),
  baseRef: baseRef.optional(),
  snapshot: z.boolean().optional(),
});
export type ChildDefaults = z.infer<typeof childDefaults>;

export const childParams = childDefaults.extend({
  agent: z.string("must name an agent, such as worker").min(1),
  task: z.string("must be the text of the child's task").pipe(inputText),
  label: z.string().optional(),
  cwd: z.string().min(1).optional(),
  context: z.literal("fresh", 'must be "fresh": this run has no lead to fork').optional(),
  interactive: z.boolean().optional(),
});
export type ChildParams = z.infer<typeof childParams>;

export const concurrency = z.int().min(1).max(limits.maxChildren);
export const maxChildren = z.int().min(1).max(limits.maxChildren);

export const runOptions = z.strictObject({
  defaults: childDefaults.optional(),
  concurrency: concurrency.optional(),
  maxChildren: maxChildren.optional(),
  timeoutMs: z.int().min(1).optional(),
});
export type RunOptions = z.infer<typeof runOptions>;

/** A workflow's text, with the name that people know it by. */
export const workflowSource = z.object({ name: z.string(), script: inputText, path: z.string().optional() });
export type WorkflowSource = z.infer<typeof workflowSource>;

export const problem = z.object({
  code: z.custom<ErrorCode>((code) => typeof code === "string"),
  message: z.string(),
});

export const environment = z.record(z.string(), z.string());
export type Environment = z.infer<typeof environment>;

/** More than a pid, because pids are reused and a reboot resets them. */
export const processIdentity = z.object({ pid: z.int(), startedAt: z.string(), boot: z.string() });
export type ProcessIdentity = z.infer<typeof processIdentity>;

/** What is wrong with a value, each fault after the field that has it. */
export function describeIssues(error: z.ZodError): string {
  return error.issues
    .map(({ path, message }) => (path.length > 0 ? `${path.join(".")}: ${message}` : message))
    .join("; ");
}
