import * as z from "zod";

/** A run's id, or an unambiguous prefix of it. */
export const run = z.string().min(1);
export const child = z.object({ run, key: z.string() });

/** The client chooses the id of what it starts, so a request that is repeated on a new host takes effect only once. */
export const id = z.string().regex(/^[0-9a-f]{12}$/);
