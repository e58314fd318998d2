// A client that knows nothing of anchorlog. It makes the same calls as the Go client in a2a_proxy_sdk_test.go.
// Usage: node client.js AGENT_URL WEBHOOK_URL
import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import { SendMessageRequest, TaskState } from '@a2a-js/sdk';
import { ClientFactory, JsonRpcTransportFactory, RestTransportFactory } from '@a2a-js/sdk/client';

const [agentURL, webhookURL] = process.argv.slice(2);

/**
 * @param {string} text
 * @param {object} [configuration]
 */
function ask(text, configuration) {
  return SendMessageRequest.fromJSON({ message: { messageId: randomUUID(), role: 'ROLE_USER', parts: [{ text }] }, configuration });
}

for (const transport of [new JsonRpcTransportFactory(), new RestTransportFactory()]) {
  const client = await new ClientFactory({ transports: [transport] }).createFromUrl(agentURL);
  assert.equal((await client.sendMessage(ask('plain'))).parts[0].content.value, 'done');

  const events = [];
  for await (const event of client.sendMessageStream(ask('stream'))) {
    events.push(event.payload.$case);
  }
  assert.deepEqual(events, ['task', 'artifactUpdate', 'statusUpdate']);

  assert.equal((await client.sendMessage(ask('fail'))).status.state, TaskState.TASK_STATE_FAILED);

  // The task is cancelled while its stream is open, which shows that the first event was not held back.
  let last;
  for await (const { payload } of client.sendMessageStream(ask('wait'))) {
    if (payload.$case === 'task') {
      await client.cancelTask({ id: payload.value.id });
    }
    last = payload.value.status.state;
  }
  assert.equal(last, TaskState.TASK_STATE_CANCELED);

  assert.equal((await client.sendMessage(ask('delegate'))).parts[0].content.value, 'done');
  await client.sendMessage(ask('push', { taskPushNotificationConfig: { url: webhookURL } }));
}
