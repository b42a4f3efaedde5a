// Two of a flow's durable calls, a step and a sleep, and their replay.

/** Ends a handler's stretch of running. A handler that catches errors must throw this one on. */
export class Unwind {}

export class Flow {
  /** The attempt's outcome, once its handler has been unwound. */
  ending = null;
  #position = 0;
  #unvisited = new Map();
  #passedOver = new Set();
  #names = new Set();
  #isBusy = false;

  /** `store` has a call stored and gives the answer. `read` gives the stored calls from a position. */
  constructor(store, read) {
    Object.assign(this, { store, read });
  }

  async load() {
    for (let more = true; more; ) {
      const page = await this.read(this.#position);
      this.#passedOver = new Set(page.passed_over);
      for (const call of page.calls ?? []) this.#unvisited.set(call.position, call);
      this.#position += page.calls?.length ?? 0;
      more = page.more;
    }
    this.byName = new Map([...this.#unvisited.values()].map((call) => [`${call.kind} ${call.name}`, call]));
  }

  /** Whether the handler is doing what an earlier attempt has done. */
  get isCatchingUp() {
    return this.#unvisited.size > this.#passedOver.size;
  }

  /** `work` gives JSON. If it throws, so does this, and a replay runs it again. */
  async step(name, work) {
    const stored = this.#recall("step", name);
    if (stored) return stored.value ?? null;
    this.#isBusy = true;
    try {
      const began = performance.now(), value = await work();
      await this.#store({ kind: "step", name, value, seconds: (performance.now() - began) / 1000 });
      return value;
    } finally {
      this.#isBusy = false;
    }
  }

  async sleep(name, seconds) {
    if (this.#recall("sleep", name)) return;
    if (!(seconds >= 0 && seconds <= 1e9)) this.#end({ kind: "fail", error: "a sleep takes 0 to 1e9 seconds" });
    this.#isBusy = true;
    await this.#store({ kind: "sleep", name, delay: `${Math.ceil(seconds * 1000)}ms` });
    this.#end({ kind: "wait" });
  }

  #recall(kind, name) {
    if (this.ending) throw new Unwind();
    if (typeof name !== "string" || !/^[\w .:-]{1,256}$/.test(name) || this.#names.has(name) || this.#isBusy) {
      this.#end({ kind: "fail", error: "make one durable call at a time, each with a plain name of its own" });
    }
    this.#names.add(name);
    const stored = this.byName?.get(`${kind} ${name}`);
    if (stored) {
      this.#unvisited.delete(stored.position);
      this.#passedOver.delete(stored.position);
    } else if (this.isCatchingUp) {
      const missed = [...this.#unvisited.values()].find((call) => !this.#passedOver.has(call.position));
      const error = `its code has reached the new ${kind} "${name}", and has not been to "${missed.name}"`;
      this.#end({ kind: "changed", error, passed_over: [...this.#unvisited.keys()] });
    }
    return stored;
  }

  async #store(call) {
    const { error } = await this.store({ ...call, position: this.#position, passed_over: [...this.#passedOver] });
    if (error) this.#end({ kind: "fail", error });
    this.#position++;
  }

  #end(ending) {
    this.ending ??= ending;
    throw new Unwind();
  }
}
