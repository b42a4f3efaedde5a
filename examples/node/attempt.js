// One attempt at a job, from its lease until its outcome is stored.
import { Flow } from "./flow.js";

const MOST_RESULT_BYTES = 256 * 1024;
const MOST_LOG_BYTES = 1024 * 1024;
const MOST_LINES_AN_OFFER = 25;

/** A handler throws this to end its job for good. */
export class Fail extends Error {}

// The trip through UTF-8 replaces lone surrogates, which cutting can also make.
const text = (value, most) => Buffer.from(String(value).slice(0, most)).toString();

export class Attempt {
  begun = false;
  outcome = null;
  #stopper = new AbortController();
  #progress = null;
  #lines = [];
  /** A durable call that has yet to be answered, and who waits for that. */
  #pending = null;

  constructor(lease, onNews, readCalls) {
    this.lease = lease;
    this.slots = lease.slots ?? 1;
    this.beginBy = performance.now() + (lease.begin_within_seconds ?? Infinity) * 1000;
    this.logBytes = lease.log_bytes ?? 0;
    this.onNews = onNews;
    this.flow = new Flow((call) => this.#store(call), readCalls);
  }

  /** `kind` is "stopped" or "timeout". JavaScript cannot kill a handler: it must heed `ctx.signal`. */
  stop(kind) {
    this.#stopper.abort(kind);
    this.#pending?.reject(kind);
  }

  async run(handler) {
    const { job_id, token, timeout_seconds } = this.lease;
    this.begun = true;
    // A longer delay overflows, and would fire at once.
    const timer = timeout_seconds && setTimeout(() => this.stop("timeout"), Math.min(timeout_seconds * 1000, 2 ** 31 - 1));
    const ending = await this.#call(handler);
    clearTimeout(timer);
    const { aborted, reason } = this.#stopper.signal;
    this.outcome = { job_id, token, ...(aborted ? { kind: reason } : ending) };
    this.onNews();
  }

  /** What to put into an offer, and what to do once that is stored. */
  news() {
    const { job_id, token, claiming } = this.lease;
    const lines = this.#lines.slice(0, MOST_LINES_AN_OFFER);
    const isWhole = lines.length === this.#lines.length;
    const active = claiming && this.begun;
    const pending = this.#pending;
    const hasReport = this.#progress || lines.length || active || pending;
    return {
      report: hasReport ? { job_id, token, ...this.#progress, lines, active, call: pending?.call } : null,
      outcome: isWhole ? this.outcome : null,
      isWhole,
      stored: (answers) => {
        this.#lines.splice(0, lines.length);
        const answer = pending && answers.find((each) => each.token === token);
        if (answer) {
          this.#pending = null;
          pending.resolve(answer);
        }
      },
    };
  }

  async #call(handler) {
    const { args, job_id, attempt, attempts, tenant } = this.lease;
    if (hasLostDigits(args)) return { kind: "unfit", error: "an argument is too large for a JavaScript number" };
    const ctx = {
      jobId: job_id,
      attempt,
      attempts,
      tenant,
      signal: this.#stopper.signal,
      progress: (fraction, message = "") => this.#showProgress(fraction, message),
      log: (message) => this.#log(message),
      step: (name, work) => this.flow.step(name, async () => checked(await work())),
      sleep: (name, seconds) => this.flow.sleep(name, seconds),
    };
    try {
      if (this.lease.flow) await this.flow.load();
      const result = await handler(ctx, args);
      return this.flow.ending ?? { kind: "completed", result: checked(result) };
    } catch (error) {
      if (this.flow.ending) return this.flow.ending;
      const kind = error instanceof Fail ? "fail" : "error";
      return { kind, error: text(error?.message ?? error, 4000), traceback: text(error?.stack ?? "", 16_000) };
    }
  }

  /** The call goes out even if the attempt has been stopped, so that a step which has run is stored. */
  #store(call) {
    return new Promise((resolve, reject) => {
      this.#pending ??= { call, resolve, reject };
      this.onNews();
      this.#stopper.signal.throwIfAborted();
    });
  }

  #showProgress(progress, message) {
    if (typeof progress !== "number" || !(progress >= 0 && progress <= 1)) {
      throw new RangeError("progress is a fraction from 0 to 1");
    }
    this.#progress = { progress, message: text(message, 2000) };
  }

  #log(line) {
    if (this.logBytes > MOST_LOG_BYTES || this.flow.isCatchingUp) return;
    const message = text(line, 2000);
    this.#lines.push({ offset: this.logBytes, at: new Date(), level: "INFO", logger: "node", message });
    this.logBytes += Buffer.byteLength(message) + 32;
  }
}

function hasLostDigits(value) {
  if (typeof value === "number") return Math.abs(value) > Number.MAX_SAFE_INTEGER;
  return typeof value === "object" && value !== null && Object.values(value).some(hasLostDigits);
}

/** A copy that is safe in an offer. Another attempt would end the same way, so a bad result fails the job. */
function checked(result) {
  try {
    const json = JSON.stringify(result ?? null, (key, value) => {
      if (typeof value === "number" && !Number.isFinite(value)) throw new Error(`JSON cannot carry ${value}`);
      if ([key, value].some((each) => typeof each === "string" && each !== text(each))) {
        throw new Error("JSON cannot carry a lone surrogate");
      }
      return value;
    });
    if (Buffer.byteLength(json) > MOST_RESULT_BYTES) throw new Error("it is past the limit of 256 KiB");
    return JSON.parse(json);
  } catch (error) {
    throw new Fail(`the result: ${error.message}`);
  }
}
