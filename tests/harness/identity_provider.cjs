// npm's oidc-provider, with one client and the people of a JSON file, which is read anew each time.
const { readFileSync } = require("node:fs");
const { createServer } = require("node:http");
const { text } = require("node:stream/consumers");

const [, , modulePath, port, peopleFile, client] = process.argv;
const people = () => JSON.parse(readFileSync(peopleFile, "utf8"));
const FORM = `<!doctype html><html lang="en"><title>Provider</title><link rel="icon" href="data:,">
  <form method="post"><label>Who <input name="who"></label><button>Go on</button></form>`;

async function interact(provider, request, response) {
  if (request.method === "GET") return response.setHeader("Content-Type", "text/html").end(FORM);
  const accountId = new URLSearchParams(await text(request)).get("who");
  if (!people()[accountId]) return provider.interactionFinished(request, response, { error: "access_denied" });
  const { params } = await provider.interactionDetails(request, response);
  const grant = new provider.Grant({ accountId, clientId: params.client_id });
  grant.addOIDCScope(params.scope);
  return provider.interactionFinished(request, response, {
    login: { accountId },
    consent: { grantId: await grant.save() },
  });
}

import(modulePath).then(({ default: Provider }) => {
  const provider = new Provider(`http://localhost:${port}`, {
    clients: [JSON.parse(client)],
    claims: { email: ["email", "email_verified"], profile: ["name"], groups: ["groups"] },
    cookies: { keys: ["a key for tests"] },
    features: { devInteractions: { enabled: false } },
    pkce: { required: () => true },
    findAccount: (_context, sub) => ({ accountId: sub, claims: () => ({ sub, ...people()[sub] }) }),
  });
  const serve = provider.callback();
  createServer((request, response) =>
    request.url.startsWith("/interaction/") ? interact(provider, request, response) : serve(request, response),
  ).listen(Number(port), "127.0.0.1");
});
