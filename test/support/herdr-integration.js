// Does in a pi what Herdr's own integration does: it reports the session, and the state that Herdr goes by.
import { connect } from "node:net";

export default function activate(pi) {
  const { HERDR_SOCKET_PATH: path, HERDR_PANE_ID: pane_id } = process.env;
  if (!pane_id) return;

  let [isWorking, blocks, sent, session] = [false, 0, Promise.resolve(), undefined];
  const report = () => {
    const state = blocks > 0 ? "blocked" : isWorking ? "working" : "idle";
    const params = { pane_id, source: "herdr:pi", agent: "pi", state, agent_session_path: session };
    const line = `${JSON.stringify({ id: "pi", method: "pane.report_agent", params })}\n`;
    sent = sent.then(
      () => new Promise((done) => connect(path).on("error", done).on("close", done).resume().write(line)),
    );
  };

  pi.events.on("herdr:blocked", ({ active }) => {
    blocks += active ? 1 : -1;
    report();
  });
  for (const event of ["session_start", "agent_start", "agent_settled"])
    pi.on(event, (_event, { sessionManager }) => {
      [isWorking, session] = [event === "agent_start", sessionManager.getSessionFile()];
      report();
    });
}
