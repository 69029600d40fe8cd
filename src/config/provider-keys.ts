import { readFileSync } from "node:fs";
import { join } from "node:path";
import { looksSecret } from "../base/secrets.ts";
import type { Environment } from "../platform/environment.ts";
import { selectVariables } from "../platform/environment.ts";

/** pi's own providers whose key variables do not follow from their names. Each entry is the start of a name. */
const irregularNames: Record<string, string[]> = {
  anthropic: ["ANTHROPIC_API_KEY", "ANTHROPIC_OAUTH_TOKEN", "ANTHROPIC_AUTH_TOKEN"],
  "amazon-bedrock": [
    "AWS_ACCESS_KEY_ID",
    "AWS_SECRET_ACCESS_KEY",
    "AWS_SESSION_TOKEN",
    "AWS_BEARER_TOKEN_BEDROCK",
  ],
  azure: ["AZURE_OPENAI_API_KEY"],
  cloudflare: ["CLOUDFLARE_API_KEY"],
  "github-copilot": ["COPILOT_GITHUB_TOKEN"],
  "google-vertex": ["GOOGLE_CLOUD_API_KEY", "GOOGLE_APPLICATION_CREDENTIALS"],
  google: ["GEMINI_API_KEY"],
  huggingface: ["HF_TOKEN"],
  kimi: ["KIMI_API_KEY"],
  moonshotai: ["MOONSHOT_API_KEY"],
  opencode: ["OPENCODE_API_KEY"],
  "vercel-ai-gateway": ["AI_GATEWAY_API_KEY"],
};

interface PiFile {
  defaultProvider?: string;
  providers?: Record<string, unknown>;
}

function piFile(agentDirectory: string, name: string): PiFile {
  try {
    return JSON.parse(readFileSync(join(agentDirectory, name), "utf8")) ?? {};
  } catch {
    // pi reports a broken file when it reads the file itself.
    return {};
  }
}

/** Returns the variables that the provider's entry in `models.json` uses, or else those that pi reads by default. */
export function providerKeyNames(provider: string, agentDirectory: string): string[] {
  const entry = JSON.stringify(piFile(agentDirectory, "models.json").providers?.[provider] ?? {});
  const referenced = [...entry.matchAll(/\$\{?([A-Za-z_]\w*)/g)].map(([, name]) => name as string);
  if (referenced.length > 0) return [...new Set(referenced)];

  const [, irregular] = Object.entries(irregularNames).find(([start]) => provider.startsWith(start)) ?? [];
  return irregular ?? [`${provider.toUpperCase().replace(/\W/g, "_")}_API_KEY`];
}

/**
 * Returns the part of another process's environment that a run may use: the variables whose names the run had. A run
 * that was stored without names gets the variables that do not look secret, and the keys of its models' providers.
 */
export function variablesForRun(
  env: Environment,
  run: { names?: string[]; models: (string | undefined)[]; agentDirectory: string },
): Environment {
  const { names, models, agentDirectory } = run;
  if (names) return selectVariables(env, (name) => names.includes(name));

  const named = models.flatMap((model) => /^[^/]+(?=\/)/.exec(model ?? "")?.[0] ?? []);
  const providers =
    named.length > 0 ? named : [piFile(agentDirectory, "settings.json").defaultProvider ?? []].flat();
  const keys = [...new Set(providers)].flatMap((provider) => providerKeyNames(provider, agentDirectory));
  return selectVariables(env, (name) => keys.includes(name) || !looksSecret(name, env[name]));
}
