import * as z from "zod";

// How a request names what it is about.

/** A run's id, or enough of its start to be unambiguous. */
export const run = z.string().min(1);
export const child = z.object({ run, key: z.string() });

/** The client chooses the id of what it starts, so that asking twice across a change of host starts one. */
export const id = z.string().regex(/^[0-9a-f]{12}$/);
