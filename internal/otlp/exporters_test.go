package otlp

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/exporters/otlp/otlplog/otlploghttp"
	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetrichttp"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/log"
	sdklog "go.opentelemetry.io/otel/sdk/log"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"
)

func TestGoExporters(t *testing.T) {
	r := newRig(t, Options{})
	ctx := t.Context()
	program := resource.NewSchemaless(attribute.String("service.name", "go-agent"), attribute.String("session.id", "s1"))
	spanExporter, err := otlptracehttp.New(ctx, otlptracehttp.WithEndpointURL(r.url+"/v1/traces"), otlptracehttp.WithCompression(otlptracehttp.GzipCompression))
	r.ok(err)
	tracers := sdktrace.NewTracerProvider(sdktrace.WithBatcher(spanExporter), sdktrace.WithResource(program))
	logExporter, err := otlploghttp.New(ctx, otlploghttp.WithEndpointURL(r.url+"/v1/logs"))
	r.ok(err)
	loggers := sdklog.NewLoggerProvider(sdklog.WithProcessor(sdklog.NewSimpleProcessor(logExporter)), sdklog.WithResource(program))

	agentCtx, agent := tracers.Tracer("framework").Start(ctx, "invoke_agent helper")
	_, tool := tracers.Tracer("framework").Start(agentCtx, "execute_tool bash", trace.WithAttributes(
		attribute.String("gen_ai.operation.name", "execute_tool"),
		attribute.String(argumentsName, `{"command":"make","env":{"API_TOKEN":"hunter2"}}`),
		attribute.StringSlice("http.request.header.authorization", []string{"Bearer hunter2-b"}),
	))
	tool.RecordError(errors.New("exit status 2"))
	tool.SetStatus(codes.Error, "no rule")
	tool.End()
	agent.End()
	r.ok(tracers.ForceFlush(ctx))
	var said log.Record
	said.SetEventName("gen_ai.choice")
	said.SetBody(attribute.StringValue(`{"content":"it failed"}`))
	loggers.Logger("framework").Emit(agentCtx, said)
	r.ok(errors.Join(tracers.Shutdown(ctx), loggers.Shutdown(ctx)))

	records := r.records()
	if len(records) != 3 {
		t.Fatalf("want 3 records: %q", records)
	}
	agentID := agent.SpanContext().SpanID().String()
	r.wantIn(records[0], `"source":"go-agent","sessionId":"s1","type":"shell","payload":{"command":"make"`, `"error":"no rule"`,
		`"exception.message":"exit status 2"`, `"parentSpanId":"`+agentID)
	r.wantIn(records[1], `"name":"invoke_agent helper"`, `"sessionId":"s1"`, `"spanId":"`+agentID)
	r.wantIn(records[2], `"name":"gen_ai.choice","body":{"content":"it failed"}`, `"sessionId":"s1"`, `"spanId":"`+agentID)
}

func TestGoExporterHearsThatMetricsAreRejected(t *testing.T) {
	r := newRig(t, Options{})
	exporter, err := otlpmetrichttp.New(t.Context(), otlpmetrichttp.WithEndpointURL(r.url+"/v1/metrics"))
	r.ok(err)
	metrics := []metricdata.Metrics{
		{Name: "a", Data: metricdata.Gauge[int64]{DataPoints: make([]metricdata.DataPoint[int64], 2)}},
		{Name: "b", Data: metricdata.Histogram[int64]{Temporality: metricdata.DeltaTemporality, DataPoints: make([]metricdata.HistogramDataPoint[int64], 1)}},
	}
	err = exporter.Export(t.Context(), &metricdata.ResourceMetrics{Resource: resource.Empty(), ScopeMetrics: []metricdata.ScopeMetrics{{Metrics: metrics}}})
	if err == nil || !strings.Contains(err.Error(), "OTEL_METRICS_EXPORTER=none") || !strings.Contains(err.Error(), "(3 ") || len(r.records()) != 0 {
		t.Errorf("want 3 data points rejected, and no record: %v", err)
	}
}

func TestGoExporterTriesAgain(t *testing.T) {
	r := newRig(t, Options{})
	r.ok(r.receiver.waiting.Acquire(t.Context(), maxWaiting))
	var requests atomic.Int64
	busyOnce := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		r.receiver.ServeHTTP(w, req)
		if requests.Add(1) == 1 {
			r.receiver.waiting.Release(maxWaiting)
		}
	}))
	defer busyOnce.Close()
	retry := otlptracehttp.RetryConfig{Enabled: true, InitialInterval: time.Millisecond, MaxInterval: time.Second, MaxElapsedTime: time.Minute}
	exporter, err := otlptracehttp.New(t.Context(), otlptracehttp.WithEndpointURL(busyOnce.URL+"/v1/traces"), otlptracehttp.WithRetry(retry))
	r.ok(err)
	r.ok(exporter.ExportSpans(t.Context(), tracetest.SpanStubs{{Name: "patient"}}.Snapshots()))
	if requests.Load() != 2 || len(r.records()) != 1 {
		t.Errorf("%d requests made %d records, want 2 and 1", requests.Load(), len(r.records()))
	}
}
