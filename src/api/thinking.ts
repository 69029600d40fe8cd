/** pi's, from the least to the most. */
export const thinkingLevels = ["off", "minimal", "low", "medium", "high", "xhigh", "max"] as const;

export const thinkingSuffix = new RegExp(`:(${thinkingLevels.join("|")})$`);

export function hasThinkingSuffix(model: string): boolean {
  return thinkingSuffix.test(model);
}

export function withoutThinkingSuffix(model: string): string {
  return model.replace(thinkingSuffix, "");
}
