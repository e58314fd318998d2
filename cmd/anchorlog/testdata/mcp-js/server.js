// Serves the reference MCP server on HTTP. Its own listeners take a fixed port on every address, so this has one on loopback.
// Streamable HTTP is at /mcp, and HTTP+SSE at /sse.
import { randomUUID } from 'node:crypto';
import http from 'node:http';
import { SSEServerTransport } from '@modelcontextprotocol/sdk/server/sse.js';
import { StreamableHTTPServerTransport } from '@modelcontextprotocol/sdk/server/streamableHttp.js';
import { createServer } from '@modelcontextprotocol/server-everything/dist/server/index.js';

/** @type {Map<string, SSEServerTransport | StreamableHTTPServerTransport>} */
const sessions = new Map();

/** @returns {Promise<StreamableHTTPServerTransport>} */
async function newStreamableSession() {
  const transport = new StreamableHTTPServerTransport({
    sessionIdGenerator: randomUUID,
    onsessioninitialized: (id) => sessions.set(id, transport),
  });
  await createServer().server.connect(transport);
  return transport;
}

const listener = http.createServer(async (request, response) => {
  const url = new URL(request.url, 'http://localhost');
  if (url.pathname === '/sse') {
    const transport = new SSEServerTransport('/message', response);
    sessions.set(transport.sessionId, transport);
    await createServer().server.connect(transport);
  } else if (url.pathname === '/message') {
    await sessions.get(url.searchParams.get('sessionId')).handlePostMessage(request, response);
  } else {
    const transport = sessions.get(request.headers['mcp-session-id']) ?? (await newStreamableSession());
    await transport.handleRequest(request, response);
  }
});
listener.listen(0, '127.0.0.1', () => console.log(`listening on http://127.0.0.1:${listener.address().port}`));
