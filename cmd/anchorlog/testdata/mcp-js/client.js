// A client of the reference MCP server that knows nothing of anchorlog. It calls only tools that use no network.
// Usage: node client.js stdio COMMAND… | node client.js http URL | node client.js sse URL
import assert from 'node:assert/strict';
import { Client } from '@modelcontextprotocol/sdk/client/index.js';
import { SSEClientTransport } from '@modelcontextprotocol/sdk/client/sse.js';
import { StdioClientTransport } from '@modelcontextprotocol/sdk/client/stdio.js';
import { StreamableHTTPClientTransport } from '@modelcontextprotocol/sdk/client/streamableHttp.js';
import { CallToolResultSchema, CreateMessageRequestSchema } from '@modelcontextprotocol/sdk/types.js';

const [way, target, ...args] = process.argv.slice(2);
const requestInit = { headers: { Authorization: 'Bearer hunter2' } };
const transports = {
  stdio: () => new StdioClientTransport({ command: target, args }),
  http: () => new StreamableHTTPClientTransport(new URL(target), { requestInit }),
  sse: () => new SSEClientTransport(new URL(target), { requestInit }),
};

const client = new Client({ name: 'test', version: '1' }, { capabilities: { sampling: {} } });
client.setRequestHandler(CreateMessageRequestSchema, () => ({ model: 'm', role: 'assistant', content: { type: 'text', text: 'sampled' } }));
await client.connect(transports[way]());

/**
 * @param {string} name
 * @param {object} input
 * @returns {Promise<string>} the text of the result
 */
async function call(name, input) {
  const result = await client.callTool({ name, arguments: input });
  return result.content[0].text;
}

assert.ok((await client.listTools()).tools.some((tool) => tool.name === 'echo'));

const messages = Array.from({ length: 20 }, (_, i) => `message ${i}`);
const echoes = await Promise.all(messages.map((message) => call('echo', { message })));
assert.deepEqual(echoes, messages.map((message) => `Echo: ${message}`));

assert.equal((await client.callTool({ name: 'get-sum', arguments: { a: 'one' } })).isError, true);
assert.match(await call('trigger-sampling-request', { prompt: 'hello' }), /sampled/);
assert.equal((await client.getPrompt({ name: 'simple-prompt' })).messages.length, 1);

// The task takes four seconds, so one transport has to do.
if (way === 'stdio') {
  const request = { name: 'simulate-research-query', arguments: { topic: 'logs' } };
  let last;
  for await (const update of client.experimental.tasks.callToolStream(request, CallToolResultSchema, { task: { ttl: 60000 } })) {
    last = update;
  }
  assert.match(last.result.content[0].text, /Research Report: logs/);
}
await client.close();
