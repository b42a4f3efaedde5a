// A certified OpenID provider on loopback. A test sets it up, and makes it misbehave, by posting to /control.

import { generateKeyPairSync, sign } from "node:crypto";
import { createServer } from "node:http";
import { json, text } from "node:stream/consumers";
import Provider from "oidc-provider";

const port = Number(process.argv[2]);
const issuer = `http://localhost:${port}`;
const keys = {};
const issued = [];
let setup, provider, serve;

function keyNamed(name) {
  keys[name] ??= generateKeyPairSync("rsa", { modulusLength: 2048 }).privateKey;
  return keys[name];
}

function start() {
  const names = Object.values(setup.accounts).flatMap((each) => Object.keys({ ...each.id_token, ...each.userinfo }));
  provider = new Provider(issuer, {
    clients: [{ client_id: "jobyard", client_secret: setup.secret, redirect_uris: [setup.redirect_uri], token_endpoint_auth_method: setup.method }],
    clientAuthMethods: [setup.method],
    jwks: { keys: [{ ...keyNamed(setup.key).export({ format: "jwk" }), kid: setup.key }] },
    cookies: { keys: ["for-tests"], long: { sameSite: "lax" } },
    claims: { openid: ["sub", ...names], profile: ["name"], email: ["email"] },
    conformIdTokenClaims: false,
    pkce: { required: () => true },
    features: { devInteractions: { enabled: false } },
    findAccount: (_, sub) => ({ accountId: sub, claims: (use) => ({ sub, ...setup.accounts[sub][use] }) }),
    renderError: (context, error) => (context.body = error),
    // An organisation's own applications need nobody's consent.
    async loadExistingGrant({ oidc }) {
      const grant = new provider.Grant({ clientId: "jobyard", accountId: oidc.session.accountId });
      grant.addOIDCScope(oidc.params.scope);
      await grant.save();
      return grant;
    },
  });
  provider.use(async (context, next) => {
    await next();
    const route = context.oidc?.route;
    if (route === "discovery" || route === "userinfo") Object.assign(context.body, setup[route]);
    if (route !== "token" || !context.body.id_token) return;
    if (setup.forged) context.body.id_token = forged(context.body.id_token, setup.forged);
    issued.push(context.oidc.params.code, context.oidc.params.code_verifier, context.body.id_token, context.body.access_token);
  });
  serve = provider.callback();
}

function forged(token, { header, claims, key = setup.key }) {
  const changed = (part, changes) => Buffer.from(JSON.stringify({ ...JSON.parse(Buffer.from(part, "base64url")), ...changes })).toString("base64url");
  const parts = token.split(".");
  const signed = `${changed(parts[0], header)}.${changed(parts[1], claims)}`;
  return `${signed}.${header?.alg === "none" ? "" : sign("sha256", Buffer.from(signed), keyNamed(key)).toString("base64url")}`;
}

async function logIn(request, response) {
  if (request.method === "GET") {
    response.setHeader("Content-Type", "text/html");
    return response.end(`<link rel=icon href="data:,"><h1>Provider</h1><form method=post><input name=account><button>Go on</button></form>`);
  }
  const account = new URLSearchParams(await text(request)).get("account");
  await provider.interactionFinished(request, response, account ? { login: { accountId: account } } : { error: "access_denied" });
}

createServer(async (request, response) => {
  if (request.url === "/control") {
    setup = await json(request);
    start();
    response.end(JSON.stringify(issued));
  } else if (setup.down) response.writeHead(502).end("Bad Gateway");
  else if (request.url.startsWith("/interaction/")) await logIn(request, response);
  else serve(request, response);
}).listen(port, "127.0.0.1", () => console.log("listening"));
