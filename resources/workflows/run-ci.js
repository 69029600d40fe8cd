// Runs "npm test", or "npm run typecheck" if args.command says so. It uses no model.
const { command = "npm test", timeoutMs = 120_000 } = args;
if (command !== "npm test" && command !== "npm run typecheck") {
  throw new Error('args.command must be "npm test" or "npm run typecheck".');
}

return runs.host("ci", { kind: "command", command, timeoutMs });
