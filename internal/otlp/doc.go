// Package otlp receives OpenTelemetry over HTTP, and records each span and log record in a home.
//
// A request's body is read as it was sent, within an allowance of memory that all requests share. Then requests
// take turns: only one at a time is inflated, decoded and made into records, since each of those steps can multiply its size.
//
//   - receiver.go has the routes, the turns and stopping; body.go reads and inflates a body; answer.go replies.
//   - protobuf.go and json.go decode the two encodings into the same messages, within the limits of limits.go.
//   - spans.go and logs.go make records of those, with values.go for attributes and origin.go for resources and scopes.
//   - tool.go and shell.go make a tool's span a decision record; marks.go follows pointers to redact into it.
//   - write.go puts records on disk, and warnings.go and misses.go tell the operator what went wrong.
//   - metrics.go counts data points, which are not recorded.
//
// Requests are decoded as TracesData and LogsData, which have the same form. The packages with OTLP's own
// requests and answers would link gRPC into the program.
package otlp
