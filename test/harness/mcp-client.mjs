// Drives an MCP server by the official client. mcp.go says how.
import { existsSync } from 'node:fs';
import { createInterface } from 'node:readline';
import { Client } from '@modelcontextprotocol/client';
import { StdioClientTransport } from '@modelcontextprotocol/client/stdio';

const [era, elicits, command, ...args] = process.argv.slice(2);
const client = new Client({ name: 'test', version: '1' }, {
  capabilities: JSON.parse(elicits) ? { elicitation: { form: {} } } : {},
  versionNegotiation: { mode: era === 'modern' ? 'auto' : 'legacy' },
});

let call, reply;
if (JSON.parse(elicits)) {
  client.setRequestHandler('elicitation/create', ({ params }) => {
    reply.Question = params.message;
    reply.Choices = params.requestedSchema.properties.answer.enum;
    if (call.answer === 'fail') throw new Error('there is no screen');
    if (call.answer === 'decline' || call.answer === 'cancel') return { action: call.answer };
    return { action: 'accept', content: call.answer ? { answer: call.answer } : {} };
  });
}
await client.connect(new StdioClientTransport({ command, args, env: process.env }));

for await (const line of createInterface({ input: process.stdin })) {
  call = JSON.parse(line);
  reply = { Version: client.getNegotiatedProtocolVersion() };
  const abort = new AbortController();
  const watch = setInterval(() => call.cancelAt && existsSync(call.cancelAt) && abort.abort(), 10);
  try {
    if (call.tool) {
      const result = await client.callTool({ name: call.tool, arguments: call.arguments ?? {} }, { signal: abort.signal, timeout: 300_000 });
      reply.Text = result.content[0].text;
      reply.IsError = result.isError;
    } else {
      reply.Text = JSON.stringify(await client.listTools());
    }
  } catch (error) {
    reply.Failure = String(error);
  }
  clearInterval(watch);
  console.log(JSON.stringify(reply));
}
await client.close();
