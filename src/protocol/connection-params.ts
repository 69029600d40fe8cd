import * as z from "zod";

/** The methods of the API that are about the connection and the host itself. */
export const connectionParams = {
  hello: z.object({
    protocol: z.int(),
    version: z.string(),
    role: z.enum(["command", "window", "lead", "launcher", "standby", "bridge"]),
  }),
  /** A host that was started on demand closes, for one that a person has started. Any other stays. */
  "host.makeWay": z.object({}),
};
