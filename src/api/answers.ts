/**
 * Combines a child's answer with its reply to a later message. A reply that is less than half as long as the answer,
 * such as "Noted.", is appended. A longer reply replaces the answer.
 */
export function combineAnswers(earlier: string | undefined, later: string): string {
  if (!earlier?.trim() || later.length * 2 >= earlier.length) return later;
  return later.trim() ? `${earlier}\n\n${later}` : earlier;
}
