// node client.js enqueue TYPE ARGS [OPTIONS] | cancel ID | result ID
import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { ask, connectAs } from "./nats.js";

const app = "words";
const nats = await connectAs(app);
const request = (verb, body) => ask(nats, `jobyard.scheduler.${app}.client.${verb}`, JSON.stringify(body));
const once = () => ({ origin: { caller: `nats:${app}`, started_by: `nats:${app}` }, key: randomUUID() });

const commands = {
  async enqueue(type, args = "{}", options = "{}") {
    const job = { ...JSON.parse(options), app, type, args: JSON.parse(args) };
    return (await request("enqueue", { ...once(), jobs: [job] })).ids[0];
  },

  async cancel(id) {
    return (await request("command", { ...once(), command: "act", verb: "cancel", job_id: Number(id) })).ids[0];
  },

  async result(id) {
    for (;;) {
      const [job] = (await request("lookup", { ids: [Number(id)] })).jobs;
      if (!job) throw new Error(`there is no job ${id}`);
      if (job.state === "completed") return job.result ?? null;
      if (!["waiting", "running"].includes(job.state)) throw new Error(`it ended as ${job.state}: ${job.error ?? job.reason}`);
      await sleep(200);
    }
  },
};

const [name, ...rest] = process.argv.slice(2);
try {
  if (!Object.hasOwn(commands, name)) throw new Error("use enqueue TYPE ARGS [OPTIONS], cancel ID or result ID");
  console.log(JSON.stringify(await commands[name](...rest)));
} catch (error) {
  console.error(error.message);
  process.exitCode = 1;
}
await nats.close();
