import * as z from "zod";

export const connectionParams = {
  hello: z.object({
    protocol: z.int(),
    version: z.string(),
    role: z.enum(["command", "window", "lead", "launcher", "warm", "bridge"]),
    /** The installed build that the client would start as the host, if an outdated `serve` closed. */
    replacement: z.string().optional(),
  }),
  /** Shows that the host is not frozen. */
  "host.ping": z.object({}),
  /** Closes a host that was started on demand, so that the user's `serve` can take over. Other hosts ignore this. */
  "host.makeWay": z.object({}),
};
