import type { Ticket, WarmProcessSetup } from "../../api/bridge.ts";
import { Client } from "../../client/client.ts";
import { enter, redeem } from "../launch-request.ts";
import type { Sdk } from "./services.ts";

/**
 * Waits for one ticket with pi's code already loaded, and then runs pi with that attempt's command line. A spare
 * differs from a new pi only in speed. It exits if no host is left to send a ticket.
 */
export async function runSpare({ store, ...self }: WarmProcessSetup, sdk: Sdk): Promise<void> {
  const given = Promise.withResolvers<Ticket | undefined>();
  const client = new Client({
    store,
    role: "warm",
    giveUpMs: 5000,
    handlers: { "warm.open": ({ ticket }) => given.resolve(ticket) },
  });

  try {
    await warmCode(sdk);
    const host = await client.connect();
    const isWanted = await host.call("warm.join", { ...self, pid: process.pid, handles: [] });
    const ticket = isWanted && (await Promise.race([given.promise, host.closed]));
    const spec = ticket && (await redeem(client, ticket));
    if (!spec) process.exit(0);

    client.close();
    Object.assign(process.env, spec.env, { PWD: spec.cwd });
    await sdk.main(enter(spec));
  } catch (error) {
    console.error(error);
    process.exit(1);
  }
}

/** Runs pi's start-up code once without any extensions, because code is slow the first time that it runs. */
async function warmCode(sdk: Sdk): Promise<void> {
  const services = await sdk.createAgentSessionServices({
    cwd: process.cwd(),
    settingsManager: sdk.SettingsManager.inMemory(),
    resourceLoaderOptions: { noExtensions: true },
  });
  const sessionManager = sdk.SessionManager.inMemory();
  (await sdk.createAgentSessionFromServices({ services, sessionManager })).session.dispose();
}
