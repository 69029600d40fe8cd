import assert from "node:assert/strict";
import { temporaryError } from "../../src/pi-support/provider-errors.ts";

const now = Date.parse("2030-01-01T00:00:00Z");
const limited = (headers, message = "Slow down") => ({ status: 429, message, headers });

/** How many seconds to wait, "backoff" if the provider did not say, or "permanent". */
const table = [
  ["Retry-After in seconds", limited({ "retry-after": "60" }), 60],
  ["Retry-After as a date", limited({ "retry-after": "Tue, 01 Jan 2030 00:02:00 GMT" }), 120],
  ["retry-after-ms, which is more exact", limited({ "retry-after": "2", "retry-after-ms": "1500" }), 1.5],
  ["a Retry-After that means nothing", limited({ "retry-after": "soon" }), "backoff"],
  [
    "the reset of the limit that is used up",
    limited({
      "x-ratelimit-remaining-requests": "9",
      "x-ratelimit-reset-requests": "1h",
      "x-ratelimit-remaining-tokens": "0",
      "x-ratelimit-reset-tokens": "6m30s",
    }),
    390,
  ],
  [
    "a reset as a timestamp",
    limited({
      "anthropic-ratelimit-tokens-remaining": "0",
      "anthropic-ratelimit-tokens-reset": "2030-01-01T00:00:45Z",
    }),
    45,
  ],
  [
    "a reset as a Unix time",
    limited({ "x-ratelimit-remaining": "0", "x-ratelimit-reset": String(now + 9000) }),
    9,
  ],
  [
    "a wait in the message",
    limited({}, "You have hit your ChatGPT usage limit (plus plan). Try again in ~95 min."),
    5700,
  ],
  [
    "a quota that resets",
    limited({}, "You exceeded your quota, check your billing. Please retry in 34.5s."),
    34.5,
  ],
  [
    "a reset in the body",
    limited({}, '{"error":{"type":"usage_limit_reached","resets_in_seconds":7200}}'),
    7200,
  ],
  ["an allowance with no status", { message: "Monthly allowance reached (resets in 2d 3h)." }, 183_600],
  [
    "a 400 about a usage limit",
    {
      status: 400,
      message: "You have reached your API usage limits. You will regain access on 2030-01-02 at 00:00 UTC.",
    },
    86_400,
  ],
  ["a reset time with no zone", limited({}, "Your limit will reset at 2030-01-01 08:00:00"), "backoff"],
  ["a 529", { status: 529, message: "No" }, "backoff"],
  ["a 529 that is only in the message", { message: "529 status code (no body)" }, "backoff"],
  ["a network failure", { message: "Connection error.", isRetriedByPi: true }, "backoff"],
  ["a stream that broke off", { status: 200, message: "terminated", isRetriedByPi: true }, "backoff"],
  [
    "a 400 that only sounds temporary",
    { status: 400, message: "timeout must be a number", isRetriedByPi: true },
    "permanent",
  ],
  ["a 401", { status: 401, message: "Bad key. Try again in 5s." }, "permanent"],
  ["an empty account", limited({}, '{"code":"insufficient_quota"}'), "permanent"],
  [
    "a refusal of the content",
    { status: 200, message: "Provider finish_reason: content_filter" },
    "permanent",
  ],
];

describe("a provider's error", () => {
  for (const [what, request, expected] of table) {
    it(`is ${expected} for ${what}`, () => {
      const found = temporaryError({ isRetriedByPi: false, ...request }, now);
      assert.equal(
        found ? (found.retryAt ? (found.retryAt - now) / 1000 : "backoff") : "permanent",
        expected,
      );
    });
  }
});
