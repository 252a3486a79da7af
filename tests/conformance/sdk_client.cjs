// Lists the tools and calls one, on the TypeScript SDK. Prints both answers as JSON.
// Usage: node sdk_client.cjs TOOL ARGUMENTS_JSON (URL | COMMAND [WORD...])
const { Client } = require("@modelcontextprotocol/sdk/client/index.js");
const { StdioClientTransport } = require("@modelcontextprotocol/sdk/client/stdio.js");
const { StreamableHTTPClientTransport } = require("@modelcontextprotocol/sdk/client/streamableHttp.js");

async function main(name, given, command, ...args) {
  const client = new Client({ name: "sdk-client", version: "1" });
  await client.connect(
    command.startsWith("http://")
      ? new StreamableHTTPClientTransport(new URL(command))
      : new StdioClientTransport({ command, args }),
  );
  try {
    const listed = await client.listTools();
    const called = await client.callTool({ name, arguments: JSON.parse(given) });
    console.log(JSON.stringify([listed, called]));
  } finally {
    await client.close();
  }
}

main(...process.argv.slice(2));
