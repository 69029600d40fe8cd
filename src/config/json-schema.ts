import { Ajv2019 } from "ajv/dist/2019.js";
import { Ajv2020 } from "ajv/dist/2020.js";
import type { JsonSchema } from "../api/params.ts";
import type { Json } from "../base/json.ts";
import { nameSome } from "../base/text.ts";
import { withTimeLimit } from "../base/time-limit.ts";

/** Returns a function that says what is wrong with a value, if anything. Throws if the schema is not valid. */
export function compileSchema({ $schema: _, ...schema }: JsonSchema): (value: Json) => string | undefined {
  // Users seldom name the right dialect. The dialects in use differ only in how a tuple is written.
  const Dialect = JSON.stringify(schema).includes('"prefixItems"') ? Ajv2020 : Ajv2019;
  const validate = new Dialect({ strict: false, allErrors: true, validateFormats: false }).compile(schema);

  return (value) => {
    const isValid = withTimeLimit(() => validate(value));
    if (isValid) return undefined;
    if (isValid === undefined)
      return "checking it took too long, as happens when a pattern in the schema backtracks";

    return nameSome(
      (validate.errors ?? []).map(({ instancePath, message }) => `value${instancePath} ${message}`),
    );
  };
}
