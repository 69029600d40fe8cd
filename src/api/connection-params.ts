import * as z from "zod";

/** The methods of the API that are about the connection and the host itself. */
export const connectionParams = {
  hello: z.object({
    protocol: z.int(),
    version: z.string(),
    role: z.enum(["command", "window", "lead", "launcher", "warm", "bridge"]),
    /** The installed build that the client would start as the host, if a `serve` that is out of date closed. */
    replacement: z.string().optional(),
  }),
  /** Shows that the host is not frozen. */
  "host.ping": z.object({}),
  /** A host that was started on demand closes, for one that a person has started. Any other stays. */
  "host.makeWay": z.object({}),
};
