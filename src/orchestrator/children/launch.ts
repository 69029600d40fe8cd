import { messageOf } from "../../protocol/errors.ts";
import { oneLine } from "../../protocol/wording.ts";
import { chooseBackend } from "../backends/choose.ts";
import { launcherRequest } from "../backends/launcher.ts";
import type { Habitat } from "../backends/standbys.ts";
import { type Attempt, openAttempt } from "../store/state.ts";
import { type Charge, newToken, seatOf } from "./contact.ts";

/** Records a new attempt, and gives the child's backend the ticket for it. */
export async function startAttempt(charge: Charge): Promise<void> {
  const { services, run, child } = charge;
  const { key, label } = child.plan;
  const { herdr } = run.state.spec;
  if (child.backend === "herdr" && !(await services.backends.herdr.hasRoom(herdr))) return leaveHerdr(charge);
  if (child.stopReason) return;

  const { token, digest } = newToken();
  run.record({ type: "attempt.started", key, ticket: digest });
  run.show(child, { tool: undefined });

  const attempt = openAttempt(child) as Attempt;
  const { number } = attempt;
  await services.backends[attempt.backend]
    .start(seatOf(child, attempt), {
      ticket: { run: run.id, key, attempt: number, ticket: token },
      launcher: launcherRequest(services, oneLine(label || key, 40), [token, run.id, key, String(number)]),
      herdr,
      habitat: () => habitatOf(charge),
    })
    .catch(async (error: unknown) => {
      if (attempt.redeemed || attempt.isOver) return;
      const loss = { reason: oneLine(messageOf(error), 600), resumes: child.brief.resumes + 1 };
      run.record({ type: "attempt.ended", key, loss });
      if (attempt.backend === "herdr") await leaveHerdr(charge);
    });
}

async function leaveHerdr({ services, run, child }: Charge): Promise<void> {
  const backend = await chooseBackend(services);
  run.record({ type: "child.moved", key: child.plan.key, backend });
  run.note(`Herdr could not take a child, which went to the backend "${backend}" instead.`);
}

/** Has a pi ready for the child that follows this one. */
export async function standBy(charge: Charge): Promise<void> {
  const { services, run, child } = charge;
  const habitat = await habitatOf(charge);
  const { spares } = run.state.spec;
  if (spares && !run.state.ending && child.plan.backend === child.backend)
    services.backends[child.backend].standBy?.(habitat, spares);
}

async function habitatOf({ run, environment }: Charge): Promise<Habitat> {
  return { pi: run.state.spec.pi, env: await environment.get() };
}
