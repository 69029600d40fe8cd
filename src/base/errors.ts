import type * as z from "zod";

export type ErrorCode =
  | "usage"
  | "bad_input"
  | "invalid_script"
  | "invalid_params"
  | "invalid_settings"
  | "script_failed"
  | "script_drifted"
  | "child_failed"
  | "lane_blocked"
  | "goal_missed"
  | "needs_user"
  | "confirmation_needed"
  | "unpriced_model"
  | "limit"
  | "timeout"
  | "budget_exhausted"
  | "command_failed"
  | "not_found"
  | "no_terminal"
  | "nothing_to_undo"
  | "cancelled"
  | "host_exists"
  | "invalid_agent"
  | "checkout_changed"
  | "nothing_to_apply"
  | "mixed_checkouts"
  | "handoff_marked"
  | "cannot_apply"
  | "cannot_resume"
  | "already_ended"
  | "unattended"
  | "already_answered"
  | "branch_conflict"
  | "conflict_markers"
  | "still_running"
  | "no_worktree"
  | "expired"
  | "undeliverable"
  | "not_allowed"
  | "no_conflict"
  | "reuse_outdated"
  | "process_control_failed"
  | "unsupported_platform"
  | "unsafe_folder"
  | "no_selection"
  | "not_last_apply"
  | "unknown_agent"
  | "unknown_model"
  | "no_pi"
  | "old_node"
  | "no_model"
  | "no_backend"
  | "trust_needed"
  | "not_a_repository"
  | "dirty_checkout"
  | "git_failed"
  | "worktree_failed"
  | "conflict"
  | "handoff_changed"
  | "handoff_unclear"
  | "needs_uncommitted"
  | "already_applied"
  | "write_failed"
  | "store_unwritable"
  | "store_damaged"
  | "store_newer"
  | "store_too_old"
  | "store_removed"
  | "record_damaged"
  | "checkout_moved"
  | "host_frozen"
  | "host_outdated"
  | "host_unreachable"
  | "version_mismatch"
  | "internal";

/** An error in the form that is sent over a socket or stored in the journal. */
export interface Problem {
  code: ErrorCode;
  message: string;
}

/** The one error type. Programs act on the code; the message names the cause and the next step. */
export class LanesError extends Error {
  readonly code: ErrorCode;

  constructor(code: ErrorCode, message: string, cause?: unknown) {
    super(message, cause === undefined ? undefined : { cause });
    this.code = code;
  }
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

export function problemOf(error: unknown): Problem {
  return { code: error instanceof LanesError ? error.code : "internal", message: messageOf(error) };
}

export function hasCode(error: unknown, ...codes: (ErrorCode | `E${string}`)[]): boolean {
  return error instanceof Error && "code" in error && codes.some((code) => code === error.code);
}

/** Returns `undefined` if the error says that a file does not exist. Throws any other error again. */
export function ifMissing(error: unknown): undefined {
  if (hasCode(error, "ENOENT", "ENOTDIR")) return undefined;
  throw error;
}

export function describeIssues(error: z.ZodError): string {
  return error.issues
    .map(({ path, message }) => (path.length > 0 ? `${path.join(".")}: ${message}` : message))
    .join("; ");
}

/** Returns whether the disk or the host failed. Such a failure is no fault of the work that was running. */
export function isStoreFailure(error: unknown): boolean {
  return hasCode(error, "store_unwritable", "host_unreachable", "ENOSPC", "EDQUOT", "EROFS", "EFBIG");
}
