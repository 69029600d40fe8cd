/** pi's thinking levels, from the lowest to the highest. */
export const thinkingLevels = ["off", "minimal", "low", "medium", "high", "xhigh", "max"] as const;

export const thinkingSuffix = new RegExp(`:(${thinkingLevels.join("|")})$`);

export function hasThinkingSuffix(model: string): boolean {
  return thinkingSuffix.test(model);
}

export function withoutThinkingSuffix(model: string): string {
  return model.replace(thinkingSuffix, "");
}
