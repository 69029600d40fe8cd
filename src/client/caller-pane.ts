import type { HerdrPlace } from "../api/params.ts";

export function placeInHerdr(env: NodeJS.ProcessEnv): HerdrPlace | undefined {
  const { HERDR_SOCKET_PATH: socket, HERDR_WORKSPACE_ID: workspace, HERDR_PANE_ID: pane } = env;
  return env.HERDR_ENV && socket && workspace && pane ? { socket, workspace, pane } : undefined;
}
