// An executor, as docs/protocol.md describes it.
import { createHash, randomBytes } from "node:crypto";
import { cpus, hostname } from "node:os";
import { setTimeout as sleep } from "node:timers/promises";
import { gzipSync } from "node:zlib";
import { Attempt } from "./attempt.js";
import { ask, connectAs } from "./nats.js";

const MOST_BYTES_OF_NEWS = 700 * 1024;

/** Runs until SIGTERM or SIGINT. `types` maps each name to `{ handler, defaults, argsSchema }`. */
export async function runExecutor(app, types, { slots = 8, graceSeconds = 25 } = {}) {
  const executor = new Executor(await connectAs(app), app, types, slots);
  const told = new Promise((resolve) => ["SIGTERM", "SIGINT"].forEach((name) => process.on(name, resolve)));
  executor.start();
  await told;
  await executor.shutDown(graceSeconds);
  // A handler that has not stopped must not outlive the goodbye.
  process.exit(0);
}

class Executor {
  attempts = new Map();
  sequence = 0;
  beatSeconds = 0.2;
  /** The newest offer. */
  offer = null;
  changed = false;
  wake = () => {};

  constructor(nats, app, types, slots) {
    Object.assign(this, { nats, app, types });
    const definitions = [
      { kind: "app", name: app },
      ...Object.entries(types).map(([name, { defaults, argsSchema }]) => (
        { kind: "type", name, defaults, args_schema: argsSchema }
      )),
    ];
    const release = createHash("sha256").update(JSON.stringify(definitions)).digest("hex").slice(0, 12);
    this.declaration = { release, definitions };
    const id = randomBytes(8).toString("hex");
    this.server = { id, name: `${hostname()}-${process.pid}`, release, cpus: cpus().length || 1, slots };
    this.bounces = `_INBOX.apps.${app}.${id}`;
  }

  start() {
    const listen = (subject, hear) => this.nats.subscribe(subject, {
      callback: (error, message) => (error ? exitWith(error) : hear(message)),
    });
    listen(`jobyard.servers.${this.app}.${this.server.id}`, (message) => this.assigned(message.json()));
    listen(this.bounces, (message) => this.bounced(message.string()));
    for (const work of [this.declare(), this.keepOffering(), this.keepBeating()]) work.catch(exitWith);
    this.nats.closed().then((error) => exitWith(error ?? new Error("NATS closed the connection")));
  }

  async declare() {
    if (this.declaring) return;
    this.declaring = true;
    const request = gzipSync(JSON.stringify({ ...this.declaration, key: randomBytes(12).toString("hex") }));
    await ask(this.nats, `jobyard.settings.${this.app}.declare`, request, Infinity);
    this.notice();
    await sleep(1000);
    this.declaring = false;
  }

  async keepBeating() {
    for (;;) {
      this.beat();
      await sleep(this.beatSeconds * 1000);
    }
  }

  beat() {
    this.nats.publish(`jobyard.heartbeats.${this.app}`, JSON.stringify(this.server));
  }

  async keepOffering() {
    for (let patience = 1; ; ) {
      const offer = this.sendOffer();
      await this.wait(() => offer.answered, patience);
      patience = offer.answered ? 1 : Math.min(patience * 2, 4);
      // Progress and log lines go out with the next offer, so a busy server offers more often.
      if (offer.answered) await this.wait(() => this.changed, this.attempts.size ? 0.25 : 1);
    }
  }

  sendOffer() {
    this.changed = false;
    this.beginWhatFits();
    const held = [], reports = [], outcomes = [], whenStored = [];
    let room = MOST_BYTES_OF_NEWS, isPartial = false;
    for (const [token, attempt] of this.attempts) {
      const { report, outcome, isWhole, stored } = attempt.news();
      const fits = (room -= Buffer.byteLength(JSON.stringify([report, outcome]))) >= 0;
      isPartial ||= !(fits && isWhole);
      if (fits && report) {
        reports.push(report);
        whenStored.push(stored);
      }
      if (fits && outcome) {
        outcomes.push(outcome);
        whenStored.push(() => this.attempts.delete(token));
      } else {
        held.push(token);
      }
    }
    this.changed ||= isPartial;
    // Work that ends faster than its outcomes and logs are stored would pile up here.
    const free = isPartial ? 0 : Math.max(this.server.slots - slotsOf(this.unfinished()), 0);
    const message = { server: this.server, sequence: ++this.sequence, free, held, reports, outcomes };
    this.nats.publish(`jobyard.scheduler.${this.app}.offer`, JSON.stringify(message), { reply: this.bounces });
    return (this.offer = { whenStored, answered: false, served: false, draining: this.server.draining });
  }

  assigned({ sequence, leases = [], stop = [], answers = [], undeclared, lease_seconds }) {
    this.beatSeconds = Math.min(lease_seconds / 5, 1);
    for (const token of stop) this.stop(token);
    if (undeclared) this.declare().catch(exitWith);
    if (sequence !== this.sequence) return;
    const { offer } = this;
    for (const forget of offer.whenStored.splice(0)) forget(answers);
    offer.answered = true;
    this.hasDrained = offer.draining;
    if (leases.length && !offer.served && !this.server.draining) {
      offer.served = this.changed = true;
      for (const lease of leases) {
        const attempt = new Attempt(lease, () => this.notice(), (position) => this.readCalls(lease.job_id, position));
        this.attempts.set(lease.token, attempt);
      }
    }
    this.wake();
  }

  readCalls(job_id, position) {
    return ask(this.nats, `jobyard.scheduler.${this.app}.client.flow`, JSON.stringify({ read: "calls", job_id, position }));
  }

  bounced(reply) {
    const error = reply && JSON.parse(reply).error;
    if (error?.message.startsWith("unknown app")) this.declare().catch(exitWith);
    else if (error) console.error(`an offer was refused: ${error.message}`);
  }

  beginWhatFits() {
    for (const attempt of this.unfinished().filter((each) => !each.begun)) {
      const busy = attempt.lease.claiming ? slotsOf(this.unfinished().filter((each) => each.begun)) : 0;
      if (busy + attempt.slots <= this.server.slots) attempt.run(this.types[attempt.lease.type].handler);
      else if (performance.now() > attempt.beginBy) this.stop(attempt.lease.token);
    }
  }

  stop(token) {
    const attempt = this.attempts.get(token);
    if (attempt?.begun) attempt.stop("stopped");
    else if (this.attempts.delete(token)) this.notice();
  }

  async shutDown(graceSeconds) {
    const until = async (done, seconds) => {
      const giveUp = performance.now() + seconds * 1000;
      while (!done() && performance.now() < giveUp) await sleep(20);
    };
    this.server.draining = true;
    for (const [token, attempt] of this.attempts) if (!attempt.begun) this.stop(token);
    this.notice();
    await until(() => !this.attempts.size, graceSeconds);
    for (const token of this.attempts.keys()) this.stop(token);
    await until(() => !this.attempts.size && this.hasDrained, 3);
    this.server.exited = true;
    this.beat();
    await Promise.race([this.nats.flush().catch(() => {}), sleep(1000)]);
  }

  unfinished() {
    return [...this.attempts.values()].filter((attempt) => !attempt.outcome);
  }

  notice() {
    this.changed = true;
    this.wake();
  }

  wait(done, seconds) {
    return new Promise((resolve) => {
      const timer = setTimeout(resolve, seconds * 1000);
      this.wake = () => {
        if (!done()) return;
        clearTimeout(timer);
        resolve();
      };
      this.wake();
    });
  }
}

const slotsOf = (attempts) => attempts.reduce((sum, attempt) => sum + attempt.slots, 0);

function exitWith(error) {
  console.error(error.message);
  process.exit(1);
}
