// Drives a hosted agent with the official TypeScript client, and prints what it saw.
// Run it in the folder that holds the client's node_modules: node mcp_client.mjs URL KEY
import { createRequire } from "node:module";

const require = createRequire(`${process.cwd()}/`);
const [url, key] = process.argv.slice(2);
const transportOptions = { requestInit: { headers: { Authorization: `Bearer ${key}` } } };
const info = { name: "test", version: "1" };
const capabilities = { elicitation: {} };
const agree = () => ({ action: "accept", content: { answer: true } });

async function drive(client, call) {
  const progress = [];
  const { tools } = await client.listTools();
  const price = await call({ name: "price", arguments: { sku: "VIS-M6", quantity: 5 } });
  const confirmed = await call({ name: "confirm", arguments: {} });
  const onprogress = ({ message }) => progress.push(message);
  const drawn = await call({ name: "chart", arguments: {} }, { onprogress });
  const sizes = await call({ name: "sizes", arguments: {} });
  return {
    tools: tools.map((tool) => tool.name),
    price: price.structuredContent,
    confirmed: confirmed.structuredContent,
    drawn: drawn.content.map((block) => block.type),
    sizes: sizes.content[0].text,
    progress,
  };
}

async function withVersion2(mode) {
  const { Client, StreamableHTTPClientTransport } = require("@modelcontextprotocol/client");
  const client = new Client(info, { capabilities, versionNegotiation: { mode } });
  client.setRequestHandler("elicitation/create", agree);
  await client.connect(new StreamableHTTPClientTransport(new URL(url), transportOptions));
  const seen = await drive(client, (params, options) => client.callTool(params, options));
  const version = client.getNegotiatedProtocolVersion();
  await client.close();
  return { version, ...seen };
}

async function withVersion1() {
  const { Client } = require("@modelcontextprotocol/sdk/client/index.js");
  const { StreamableHTTPClientTransport } = require("@modelcontextprotocol/sdk/client/streamableHttp.js");
  const { ElicitRequestSchema } = require("@modelcontextprotocol/sdk/types.js");
  const client = new Client(info, { capabilities });
  const transport = new StreamableHTTPClientTransport(new URL(url), transportOptions);
  client.setRequestHandler(ElicitRequestSchema, agree);
  await client.connect(transport);
  const seen = await drive(client, (params, options) => client.callTool(params, undefined, options));
  const task = [];
  for await (const message of client.experimental.tasks.callToolStream({ name: "confirm", arguments: {} })) {
    task.push(message);
  }
  await client.close();
  return { version: transport.protocolVersion, ...seen, task };
}

const seen = { stateless: await withVersion2("auto"), handshake: await withVersion2("legacy"), old: await withVersion1() };
console.log(JSON.stringify(seen));
