// `node worker.js migrate|work`: a Graphile Worker with one handler that does nothing.

import { writeFileSync } from "node:fs";
import { Logger, run, runMigrations } from "graphile-worker";

const expected = Number(process.env.BENCH_JOBS);
const starts = [];

// The records of starts.py. hrtime reads the same clock as Python's time.monotonic().
function nothing(_, { job }) {
  starts.push([Number(job.id), Number(process.hrtime.bigint()) / 1e9]);
  if (starts.length === expected) writeFileSync(process.env.BENCH_STARTS, new Float64Array(starts.flat()));
}

const options = {
  // It would log a line for each job.
  logger: new Logger(() => (level, message) => level === "error" && console.error(message)),
  // The settings behind the figures on its own performance page.
  preset: {
    worker: {
      connectionString: process.env.BENCH_DATABASE_URL,
      concurrentJobs: 24,
      maxPoolSize: 25,
      localQueue: { size: 500 },
      completeJobBatchDelay: 0,
      failJobBatchDelay: 0,
    },
  },
};

if (process.argv[2] === "migrate") await runMigrations(options);
else await (await run({ ...options, taskList: { nothing } })).promise;
