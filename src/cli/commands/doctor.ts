import { describeCheck, runDoctor } from "../../client/doctor.ts";
import type { Invocation } from "../invocation.ts";

export async function doctor(invocation: Invocation): Promise<number> {
  const checks = await runDoctor(invocation.env, {
    project: invocation.project,
    askHost: () => invocation.connect().call("status", { limit: 1 }),
  });
  const ok = checks.every(({ state }) => state !== "failed");

  invocation.print({ ok, checks }, () => checks.map(describeCheck));
  return ok ? 0 : 1;
}
