// Prints each event of the app, and keeps its place while it is away: node subscriber.js
import { randomUUID } from "node:crypto";
import { ask, connectAs } from "./nats.js";

const [app, name] = ["words", "tally"];
const subject = `jobyard.subscribers.${name}.app.${app}`;
const nats = await connectAs(app);

// A slower loop would ask for fewer events, and send `keep` every second while it works.
const request = { reader: randomUUID(), sequence: 0, most: 100 };
const fetch = (patience) => ask(nats, subject, JSON.stringify({ ...request, sequence: ++request.sequence }), patience);

for (const signal of ["SIGTERM", "SIGINT"]) process.on(signal, () => (request.most = 0));
while (request.most) {
  const { joined_at, held, events, expired } = await fetch(Infinity);
  if (expired) console.error(`${expired} events were deleted before they were read`);
  for (const { subject, type } of events) console.log(subject, type);
  Object.assign(request, { joined_at, done: held });
}
await fetch(2000);
await nats.drain();
