// An agent that knows nothing of anchorlog. It does what its message's text says, as the Go agent in a2a_proxy_sdk_test.go does.
// Usage: node server.js DELEGATE_URL
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { AgentCard, Message, Task, TaskArtifactUpdateEvent, TaskStatusUpdateEvent } from '@a2a-js/sdk';
import { ClientFactory } from '@a2a-js/sdk/client';
import { AgentEvent, DefaultRequestHandler, InMemoryTaskStore } from '@a2a-js/sdk/server';
import { UserBuilder, agentCardHandler, jsonRpcHandler, restHandler } from '@a2a-js/sdk/server/express';
import express from 'express';

/** @type {Map<string, () => void>} What cancels each task that is waiting. */
const waiting = new Map();

/** @type {import('@a2a-js/sdk/server').AgentExecutor} */
const executor = {
  async execute({ taskId, contextId, userMessage }, bus) {
    const text = userMessage.parts[0].content.value;
    /** @param {string} state */
    const report = (state) =>
      bus.publish(AgentEvent.statusUpdate(TaskStatusUpdateEvent.fromJSON({ taskId, contextId, status: { state } })));
    if (text === 'delegate') {
      const delegate = await new ClientFactory().createFromUrl(process.argv[2]);
      await delegate.sendMessage({ message: { ...userMessage, taskId: '', contextId: '' } });
    }
    if (text === 'plain' || text === 'delegate') {
      const answer = Message.fromJSON({ messageId: randomUUID(), contextId, role: 'ROLE_AGENT', parts: [{ text: 'done' }] });
      bus.publish(AgentEvent.message(answer));
      bus.finished();
      return;
    }
    bus.publish(AgentEvent.task(Task.fromJSON({ id: taskId, contextId, status: { state: 'TASK_STATE_WORKING' } })));
    if (text === 'wait') {
      await new Promise((resolve) => waiting.set(taskId, resolve));
      report('TASK_STATE_CANCELED');
    } else if (text === 'fail') {
      report('TASK_STATE_FAILED');
    } else {
      const artifact = { artifactId: randomUUID(), parts: [{ text: 'paid' }] };
      bus.publish(AgentEvent.artifactUpdate(TaskArtifactUpdateEvent.fromJSON({ taskId, contextId, artifact })));
      report('TASK_STATE_COMPLETED');
    }
    bus.finished();
  },
  async cancelTask(taskId) {
    waiting.get(taskId)?.();
  },
};

const app = express();
const server = app.listen(0, '127.0.0.1');
await once(server, 'listening');
const url = `http://127.0.0.1:${server.address().port}`;
const card = AgentCard.fromJSON({
  name: 'seller',
  version: '1',
  capabilities: { streaming: true, pushNotifications: true },
  supportedInterfaces: [
    { url: `${url}/rpc`, protocolBinding: 'JSONRPC', protocolVersion: '1.0' },
    { url: `${url}/rest`, protocolBinding: 'HTTP+JSON', protocolVersion: '1.0' },
  ],
});
const requestHandler = new DefaultRequestHandler(card, new InMemoryTaskStore(), executor);
app.use('/.well-known/agent-card.json', agentCardHandler({ agentCardProvider: requestHandler }));
app.use('/rpc', jsonRpcHandler({ requestHandler, userBuilder: UserBuilder.noAuthentication }));
app.use('/rest', restHandler({ requestHandler, userBuilder: UserBuilder.noAuthentication }));
console.log(`listening on ${url}`);
