import type { Ticket, WarmProcessSetup } from "../../api/bridge.ts";
import { Client } from "../../client/client.ts";
import { enter, redeem } from "../launch-request.ts";
import type { Sdk } from "./services.ts";

/**
 * Waits, with pi's code loaded, for one ticket. Then it runs pi from the top with that attempt's command line, so it
 * differs from a new pi in nothing but speed. With no host to give it one, it exits.
 */
export async function beSpare({ store, ...self }: WarmProcessSetup, sdk: Sdk): Promise<void> {
  const given = Promise.withResolvers<Ticket | undefined>();
  const client = new Client({
    store,
    role: "warm",
    giveUpMs: 5000,
    handlers: { "warm.open": ({ ticket }) => given.resolve(ticket) },
  });

  try {
    await rehearse(sdk);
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

/** Code is slow the first time that it runs, so this runs what a start will, with nobody's extensions. */
async function rehearse(sdk: Sdk): Promise<void> {
  const services = await sdk.createAgentSessionServices({
    cwd: process.cwd(),
    settingsManager: sdk.SettingsManager.inMemory(),
    resourceLoaderOptions: { noExtensions: true },
  });
  const sessionManager = sdk.SessionManager.inMemory();
  (await sdk.createAgentSessionFromServices({ services, sessionManager })).session.dispose();
}
