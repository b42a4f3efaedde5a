// The app `words`, and its executor: node jobs.js
import { setTimeout as sleep } from "node:timers/promises";
import { Fail } from "./attempt.js";
import { runExecutor } from "./executor.js";

const types = {
  count: {
    argsSchema: { type: "object", properties: { text: { type: "string" } }, required: ["text"] },
    async handler(ctx, { text }) {
      if (typeof text !== "string") throw new Fail("there is no text to count");
      const words = text.split(/\s+/).filter(Boolean);
      for (const word of words) ctx.log(`counted ${word}`);
      return { words: words.length };
    },
  },

  // Stands in for a service that is down now and then.
  translate: {
    defaults: { attempts: 3, backoff: "100ms" },
    async handler(ctx, { text, outages = 0 }) {
      if (ctx.attempt <= outages) throw new Error(`the translator is away, so "${text.slice(0, 5)}…" waits`);
      return text.toUpperCase();
    },
  },

  read_aloud: {
    defaults: { timeout: "1h" },
    async handler(ctx, { text, pause = 1 }) {
      const words = text.split(" ");
      for (const [index, word] of words.entries()) {
        ctx.progress(index / words.length, word);
        await sleep(pause * 1000, null, { signal: ctx.signal });
      }
    },
  },

  // A flow. After its sleep, the handler runs from the top, and the step gives the word that it stored.
  quiz: {
    async handler(ctx, { text, seconds = 60 }) {
      const words = text.split(" ");
      const word = await ctx.step("pick", () => words[Math.floor(Math.random() * words.length)]);
      ctx.log(`remember ${word}`);
      await ctx.sleep("think", seconds);
      return word;
    },
  },
};

const { SLOTS = 8, GRACE_SECONDS = 25 } = process.env;
await runExecutor("words", types, { slots: Number(SLOTS), graceSeconds: Number(GRACE_SECONDS) });
