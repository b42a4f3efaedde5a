// The connection, and requests that are repeated until a service answers.
import { setTimeout as sleep } from "node:timers/promises";
import { connect, PermissionViolationError } from "@nats-io/transport-node";

export async function connectAs(app) {
  const urls = process.env.JOBYARD_NATS_URL?.split(",").map((each) => new URL(each));
  if (!urls) throw new Error("JOBYARD_NATS_URL is not set");
  const ca = process.env.JOBYARD_NATS_CA;
  return connect({
    servers: urls.map((url) => url.host),
    user: decodeURIComponent(urls[0].username),
    pass: decodeURIComponent(urls[0].password),
    tls: ca || urls[0].protocol === "tls:" ? { caFile: ca } : undefined,
    inboxPrefix: `_INBOX.apps.${app}`,
    waitOnFirstConnect: true,
    maxReconnectAttempts: -1,
    pingInterval: 2000,
  });
}

export async function ask(nats, subject, data, patience = 30_000) {
  const giveUp = Date.now() + patience;
  for (;;) {
    const { value, error } = await nats.request(subject, data, { timeout: 3000 }).then(
      (reply) => reply.json(),
      (trouble) => {
        const denied = trouble.cause instanceof PermissionViolationError;
        return { error: { code: denied ? "forbidden" : "unavailable", message: trouble.message } };
      },
    );
    if (!error) return value;
    if (error.code !== "unavailable" || Date.now() > giveUp) throw new Error(error.message);
    await sleep(200);
  }
}
