import type { CallerPane } from "../api/params.ts";

export function findCallerPane(env: NodeJS.ProcessEnv): CallerPane | undefined {
  const { HERDR_SOCKET_PATH: socket, HERDR_WORKSPACE_ID: workspace, HERDR_PANE_ID: pane } = env;
  return env.HERDR_ENV && socket && workspace && pane ? { socket, workspace, pane } : undefined;
}
