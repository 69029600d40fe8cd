// Separates a provider's temporary errors from its permanent ones, and reads when the provider says to try again.

/** A request that failed, as pi saw it. */
export interface FailedRequest {
  message: string;
  /** These are absent if the provider sent no HTTP response, or if pi's client for it reports none. */
  status?: number;
  headers?: Record<string, string>;
  /** pi would retry after this error by itself. pi recognizes the wording of many network and stream failures. */
  isRetriedByPi: boolean;
}

export interface TemporaryError {
  /** When the provider said to try again. */
  retryAt?: number;
}

const usageLimit = /usage.?limit|rate.?limit|allowance|quota/i;
/** Waiting does not refill an account. */
const noCredit = /insufficient.?(quota|balance|funds|credit)|out of budget|credit balance|available balance/i;
const unitMs = { d: 86_400_000, h: 3_600_000, m: 60_000, s: 1000 };

/** Returns `undefined` for an error that waiting will not fix. */
export function temporaryError(request: FailedRequest, now: number): TemporaryError | undefined {
  const { message, headers = {}, isRetriedByPi } = request;
  const status = request.status ?? Number(/^\W*([45]\d\d)\b/.exec(message)?.[1] ?? 200);
  const resetAt = timeInMessage(message, now);
  const retryAt = timeInHeaders(headers, status, now) ?? resetAt;

  if (noCredit.test(message) && retryAt === undefined) return undefined;
  if (status >= 500 || [408, 425, 429].includes(status)) return { retryAt };
  if (usageLimit.test(message) && resetAt !== undefined) return { retryAt };
  return status < 400 && (isRetriedByPi || /usage.?limit/i.test(message)) ? { retryAt } : undefined;
}

function timeInHeaders(headers: Record<string, string>, status: number, now: number): number | undefined {
  const times = [
    now + Number.parseFloat(headers["retry-after-ms"] ?? ""),
    timeOf(headers["retry-after"], now),
  ];

  // Each response lists every limit with its reset time. Only a limit that is used up says when to try again.
  const usedUp = Object.keys(headers).filter(
    (name) => status === 429 && /rate-?limit.*remaining/.test(name) && headers[name] === "0",
  );
  const resets = usedUp.map((name) => timeOf(headers[name.replace("remaining", "reset")], now));
  return [...times, Math.max(...resets.filter(Number.isFinite))].find(Number.isFinite);
}

function timeInMessage(message: string, now: number): number | undefined {
  const phrase =
    /(?:try again|retry|resets?|regain access)(?:_?(?:delay|in_seconds|at))?(?: (?:in|after|at|on))?["': ~]+(\d[\w .:+,-]{0,40})/gi;
  return [...message.slice(0, 4000).matchAll(phrase)]
    .map(([, text]) => timeOf(text, now))
    .find(Number.isFinite);
}

/** Reads a number of seconds, a Unix time, a duration such as "1h 30m", or a date. Returns NaN for anything else. */
function timeOf(text = "", now: number): number {
  const date = /^(\d{4}-\d\d-\d\d)(?: at |[T ])(\d\d:\d\d(?::\d\d)?)(?:\.\d+)? ?(Z|UTC|[+-]\d\d:\d\d)?/.exec(
    text,
  );
  // A time with no zone could be hours off, so the usual backoff is the better guess.
  if (date) return date[3] ? Date.parse(`${date[1]}T${date[2]}${date[3].replace("UTC", "Z")}`) : Number.NaN;

  const parts = [...text.matchAll(/(\d+(?:\.\d+)?) ?(ms|milli|d|h|m|s)[a-z]*[ ,]*/giy)];
  if (parts.length > 0) {
    const sizeOf = (unit = ""): number => unitMs[unit.toLowerCase() as keyof typeof unitMs] ?? 1;
    return parts.reduce((time, [, amount, unit]) => time + Number(amount) * sizeOf(unit), now);
  }

  const number = Number(/^\d+(\.\d+)?(?=$|[,.])/.exec(text)?.[0]);
  if (Number.isNaN(number)) return text.endsWith("GMT") ? Date.parse(text) : Number.NaN;
  if (number > 1e12) return number;
  return number > 1e9 ? number * 1000 : now + number * 1000;
}
