// Reads a list of custom resources, and prints each one's faults against the schema of its definition.
const PACKAGES = { "keda.sh": "keda", "monitoring.coreos.com": "prometheus-operator" };

/** The validators pass over a misspelt field, so this keeps the paths of those that they have not read. */
function watched(value, path, unread) {
  if (typeof value !== "object" || value === null) return value;
  const entries = Object.entries(value).map(([key, each]) => [key, watched(each, `${path}/${key}`, unread)]);
  for (const [key] of entries) unread.add(`${path}/${key}`);
  return new Proxy(Object.assign(Array.isArray(value) ? [] : {}, Object.fromEntries(entries)), {
    get(target, key) {
      unread.delete(`${path}/${String(key)}`);
      return target[key];
    },
  });
}

function faults(resource) {
  const { apiVersion, kind } = resource;
  const model = require(`@kubernetes-models/${PACKAGES[apiVersion.split("/")[0]]}/${apiVersion}/${kind}`)[kind];
  const unread = new Set();
  try {
    model.prototype.validate.call(watched(resource, "", unread));
  } catch (error) {
    return [error.message];
  }
  return [...unread].map((path) => `unknown field ${path}`);
}

console.log(JSON.stringify(JSON.parse(require("node:fs").readFileSync(0, "utf8")).map(faults)));
