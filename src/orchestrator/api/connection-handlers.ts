import type { HostApi } from "../../protocol/api.ts";
import type { connectionParams } from "../../protocol/connection-params.ts";
import { LanesError } from "../../protocol/errors.ts";
import type { Handlers } from "../../protocol/peer.ts";
import type { HostInfo } from "../../protocol/runs.ts";
import { protocolVersion, version } from "../../protocol/version.ts";
import type { HostParts } from "./host-parts.ts";
import type { Session } from "./session.ts";

/** The part of the API that is about the connection and the host itself. */
export function connectionHandlers(
  host: HostParts,
  session: Session,
): Pick<Handlers<HostApi>, keyof typeof connectionParams> {
  return {
    hello(client) {
      checkProtocol(client, host.kind);
      session.role = client.role;
      if (client.role !== "window") return;

      host.terminals.addWindow(session.peer);
      host.drivers.wakeAll();
    },
    "host.makeWay": () => host.makeWay(),
  };
}

function checkProtocol(client: HostApi["hello"]["params"], kind: HostInfo["kind"]): void {
  if (client.protocol === protocolVersion) return;

  const hostName =
    kind === "window" ? "the Pi Lanes extension in VS Code" : `"pi-lanes serve" (pid ${process.pid})`;
  const clientName = client.role === "window" ? "the Pi Lanes extension" : "the pi-lanes package";
  const hostIsOlder = client.protocol > protocolVersion;

  throw new LanesError(
    "version_mismatch",
    `This copy (${client.version}) cannot talk to the project's host, ${hostName}, which is ${version}. Update ${hostIsOlder ? `${hostName} and restart it` : clientName}.`,
  );
}
