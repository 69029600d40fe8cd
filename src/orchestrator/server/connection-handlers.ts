import { basename } from "node:path";
import type { connectionParams } from "../../api/connection-params.ts";
import type { HostApi } from "../../api/methods.ts";
import type { HostInfo } from "../../api/runs.ts";
import { LanesError } from "../../base/errors.ts";
import { isAtLeast, protocolVersion, version } from "../../base/version.ts";
import type { Handlers } from "../../platform/peer.ts";
import { readInstallationState } from "../../platform/runtime.ts";
import type { HostParts } from "./host-parts.ts";
import type { Session } from "./session.ts";

export function connectionHandlers(
  host: HostParts,
  session: Session,
): Pick<Handlers<HostApi>, keyof typeof connectionParams> {
  return {
    hello(client) {
      if (host.kind === "serve" && client.replacement && isOutdated(host, client)) {
        host.stepDown();
        throw new LanesError(
          "host_outdated",
          "This host is closing so that a newer version can take over. Try again.",
        );
      }
      checkProtocol(client, host.kind);
      session.role = client.role;
      if (client.role !== "window") return;

      host.services.terminals.terminal.addWindow(session.peer);
      host.controllers.wakeAll();
    },
    "host.ping": () => {},
    "host.makeWay": () => host.makeWay(),
  };
}

/**
 * A client never replaces a later version than its own. It replaces the same version only if the package that the host
 * came from no longer holds that build. Two installed builds therefore never take turns at replacing each other.
 */
function isOutdated({ services }: HostParts, client: HostApi["hello"]["params"]): boolean {
  if (client.protocol !== protocolVersion) return client.protocol > protocolVersion;
  if (!isAtLeast(client.version, version)) return false;
  if (client.version !== version) return true;

  const { folder } = services.runtime;
  return client.replacement !== basename(folder) && readInstallationState(folder) !== "current";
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
