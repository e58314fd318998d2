// An agent that knows nothing of anchorlog. It reports the same work on each run, to OTEL_EXPORTER_OTLP_ENDPOINT.
// Usage: node agent.js json|protobuf
import assert from 'node:assert/strict';
import { DiagLogLevel, ROOT_CONTEXT, SpanStatusCode, diag, trace } from '@opentelemetry/api';
import { resourceFromAttributes } from '@opentelemetry/resources';
import { BatchLogRecordProcessor, LoggerProvider } from '@opentelemetry/sdk-logs';
import { BasicTracerProvider, BatchSpanProcessor } from '@opentelemetry/sdk-trace-base';

assert.ok(process.env.OTEL_EXPORTER_OTLP_ENDPOINT, 'without an endpoint, the exporters would send to their default port');
const suffix = process.argv[2] === 'json' ? 'http' : 'proto';
const { OTLPTraceExporter } = await import(`@opentelemetry/exporter-trace-otlp-${suffix}`);
const { OTLPLogExporter } = await import(`@opentelemetry/exporter-logs-otlp-${suffix}`);

/**
 * Exporters only log an answer that they do not like.
 * @param {unknown[]} words
 */
function complain(...words) {
  console.error(...words);
  process.exitCode = 1;
}
diag.setLogger({ error: complain, warn: complain, info() {}, debug() {}, verbose() {} }, DiagLogLevel.WARN);

let spanCount = 0;
const resource = resourceFromAttributes({ 'service.name': 'js-agent' });
const tracers = new BasicTracerProvider({
  resource,
  idGenerator: { generateTraceId: () => 'ab'.repeat(16), generateSpanId: () => String(++spanCount).padStart(16, '0') },
  spanProcessors: [new BatchSpanProcessor(new OTLPTraceExporter())],
});
const loggers = new LoggerProvider({ resource, processors: [new BatchLogRecordProcessor({ exporter: new OTLPLogExporter() })] });
const tracer = tracers.getTracer('framework', '1.2');

/** @type {[number, number]} */
const time = [1785662047, 123456789];
const session = { 'gen_ai.conversation.id': 'conv-1' };
const agent = tracer.startSpan('invoke_agent helper', {
  startTime: time,
  attributes: { ...session, 'db.password': 'hunter2-db', 'user.email': 'ann@example.com', huge: 1e21, half: 0.5, cut: '😀'.slice(0, 1) },
});
const context = trace.setSpan(ROOT_CONTEXT, agent);

/**
 * @param {string} name
 * @param {object} input
 */
function startTool(name, input) {
  const attributes = {
    ...session,
    'gen_ai.operation.name': 'execute_tool',
    'gen_ai.tool.name': name,
    'gen_ai.tool.call.id': `call-${name}`,
    'gen_ai.tool.call.arguments': JSON.stringify(input),
  };
  return tracer.startSpan(`execute_tool ${name}`, { startTime: time, attributes, links: [{ context: agent.spanContext() }] }, context);
}

startTool('bash', { command: 'API_TOKEN=hunter2-shell make deploy' }).setAttribute('gen_ai.tool.call.result', 'done').end(time);
startTool('login', { user: 'ann', password: 'hunter2-tool' }).setStatus({ code: SpanStatusCode.ERROR, message: 'locked' }).end(time);
agent.addEvent('retry', { attempt: 2 }, time).end(time);
await tracers.shutdown();

loggers.getLogger('framework').emit({
  eventName: 'gen_ai.user.message',
  timestamp: time,
  observedTimestamp: time,
  context,
  attributes: session,
  body: { content: 'deploy it', api_key: 'hunter2-log', bytes: new Uint8Array([1, 2, 255]) },
});
await loggers.shutdown();
