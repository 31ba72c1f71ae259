// The official MCP client, on `ptyhost mcp ARGS...`, for the Rust tests to drive by JSON lines.
//
// Out first: {pid, tools, instructions}. In: {name, arguments} calls a tool, and {abort: true}
// cancels the calls so far. Out for each call: {name, result} or {name, failure}.

import { createInterface } from "node:readline";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";

/** @param {object} value */
const say = (value) => console.log(JSON.stringify(value));

const transport = new StdioClientTransport({
  command: "ptyhost",
  args: ["mcp", ...process.argv.slice(2)],
  env: /** @type {Record<string, string>} */ (process.env),
});
const client = new Client({ name: "ptyhost-tests", version: "0" });
await client.connect(transport);
const { tools } = await client.listTools();
say({ pid: transport.pid, tools, instructions: client.getInstructions() });

/** @type {Set<AbortController>} */
const pending = new Set();
for await (const line of createInterface({ input: process.stdin })) {
  const call = JSON.parse(line);
  if (call.abort) {
    pending.forEach((controller) => controller.abort());
    continue;
  }
  const controller = new AbortController();
  pending.add(controller);
  client
    .callTool(call, undefined, { signal: controller.signal })
    .then(
      (result) => say({ name: call.name, result }),
      (error) => say({ name: call.name, failure: String(error) }),
    )
    .finally(() => pending.delete(controller));
}
await client.close();
