// Prints each event of the app's jobs, and keeps its place while it is away: node subscriber.js
import { AckPolicy, jetstream, jetstreamManager } from "@nats-io/jetstream";
import { connectAs } from "./nats.js";

const [stream, app, name] = ["JOBYARD_EVENTS", "words", "tally"];
const nats = await connectAs(app);

// The check would ask about the whole account, which a subscriber may not.
const { consumers } = await jetstreamManager(nats, { checkAPI: false });
await consumers.add(stream, {
  name,
  durable_name: name,
  filter_subject: `jobyard.events.${app}.job.*.*`,
  ack_policy: AckPolicy.Explicit,
  max_ack_pending: 1,
});

const messages = await (await jetstream(nats).consumers.get(stream, name)).consume();
for (const signal of ["SIGTERM", "SIGINT"]) process.on(signal, () => messages.close());
for await (const message of messages) {
  const { type, data } = message.json();
  console.log(data.id, data.type, type);
  message.ack();
}
await nats.drain();
