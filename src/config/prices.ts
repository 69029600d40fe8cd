// A dollar limit has no effect on a model that pi counts as free.

export function hasPrices({ cost }: { cost?: { input?: number; output?: number } }): boolean {
  return Boolean(cost?.input || cost?.output);
}

export function unpricedModelMessage(model: string): string {
  return `pi knows no prices for ${model}, so your dollar limit would never be reached. Set a token limit with --max-tokens or lanes.maxTokens, or give the model its "cost" in models.json.`;
}
