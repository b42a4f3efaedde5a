// Reads a list of custom resources, and prints each one's faults against the schema of its definition.
const PACKAGES = {
  "gateway.networking.k8s.io": "gateway-api",
  "keda.sh": "keda",
  "monitoring.coreos.com": "prometheus-operator",
};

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

async function faults(resource) {
  const { apiVersion, kind } = resource;
  const { [kind]: model } = await import(`@kubernetes-models/${PACKAGES[apiVersion.split("/")[0]]}/${apiVersion}/${kind}`);
  const unread = new Set();
  try {
    model.prototype.validate.call(watched(resource, "", unread));
  } catch (error) {
    return [error.message];
  }
  return [...unread].map((path) => `unknown field ${path}`);
}

const resources = JSON.parse(require("node:fs").readFileSync(0, "utf8"));
Promise.all(resources.map(faults)).then((found) => console.log(JSON.stringify(found)));
