/**
 * A child may be told something more after it has answered. A reply that is less than half as long as that answer,
 * such as "Noted.", adds to it. A longer one is the answer written anew.
 */
export function combineAnswers(earlier: string | undefined, later: string): string {
  if (!earlier?.trim() || later.length * 2 >= earlier.length) return later;
  return later.trim() ? `${earlier}\n\n${later}` : earlier;
}
