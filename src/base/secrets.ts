// Decides what counts as a secret, and masks secrets so that they reach neither the journal nor a script.

const secretWord =
  /(^|_)(\w*(KEY|TOKEN|SECRET|PASSWORD)S?|PASSWD|PASS|PASSPHRASE|PWD|PAT|CREDENTIALS?|AUTH|AUTHORIZATION|COOKIE|DSN)(_|\d*$)/i;
/** These variables hold the location of a secret, or only look as if they held a secret. */
const harmlessName = /_(FILE|PATH|DIR|SOCK|HOME)$|^(OLD)?PWD$|^GIT_CONFIG_KEY_\d+$/i;
const addressWithPassword = /^[\w+.-]+:\/\/[^/\s:@]*:[^/\s@]+@/;
/** A shorter value may be an ordinary word, and masking it would damage ordinary text. */
const shortestSecret = 16;

export function looksSecret(name: string, value = ""): boolean {
  return (secretWord.test(name) && !harmlessName.test(name)) || addressWithPassword.test(value);
}

/** Returns a copy of a text or a JSON value in which each secret is replaced by the name of its variable. */
export type Mask = <Value>(value: Value) => Value;

export function maskFor(env: NodeJS.ProcessEnv): Mask {
  // The longest goes first, because one secret may contain another.
  const secrets = Object.entries(env)
    .map(([name, value = ""]) => ({ name, value: value.trim() }))
    .filter(({ name, value }) => value.length >= shortestSecret && looksSecret(name, value))
    .sort((a, b) => b.value.length - a.value.length);

  const maskText = (text: string): string =>
    secrets.reduce((masked, { name, value }) => {
      const label = (): string => `[secret ${name}]`;
      // The text may quote the secret as JSON, with its line breaks and quotes escaped.
      return masked.replaceAll(value, label).replaceAll(JSON.stringify(value).slice(1, -1), label);
    }, text);

  const mask = (value: unknown): unknown => {
    if (typeof value === "string") return maskText(value);
    if (Array.isArray(value)) return value.map(mask);
    if (typeof value !== "object" || value === null) return value;
    return Object.fromEntries(Object.entries(value).map(([name, item]) => [maskText(name), mask(item)]));
  };
  return secrets.length > 0 ? (mask as Mask) : (value) => value;
}
