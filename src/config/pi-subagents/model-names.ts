/** Returns the only model that matches as in pi-subagents, where separators are interchangeable and dates optional. */
export function findRespelledModel(wanted: string, models: string[]): string | undefined {
  const [match, other] = models.filter((model) =>
    [model, model.replace(/^[^/]*\//, "")].map(looseSpelling).includes(looseSpelling(wanted)),
  );
  return other ? undefined : match;
}

function looseSpelling(model: string): string {
  return model
    .toLowerCase()
    .replace(/[/:._]/g, "-")
    .replace(/-\d{4}-?\d\d-?\d\d$/, "");
}
