package otlp

import (
	"encoding/json"
	"net/http"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/anchorlog/anchorlog/internal/jsonskim"
)

// A step is the fields that lead one level further into a request, by their names in JSON and their numbers in protobuf.
type step struct {
	names   []string
	numbers []protowire.Number
}

// pathToDataPoints leads from the top of a request of metrics to its data points.
var pathToDataPoints = []step{
	{[]string{"resourceMetrics", "resource_metrics"}, []protowire.Number{1}},
	{[]string{"scopeMetrics", "scope_metrics"}, []protowire.Number{2}},
	{[]string{"metrics"}, []protowire.Number{2}},
	{[]string{"gauge", "sum", "histogram", "exponentialHistogram", "exponential_histogram", "summary"}, []protowire.Number{5, 7, 9, 10, 11}},
	{[]string{"dataPoints", "data_points"}, []protowire.Number{1}},
}

// rejectMetrics records nothing, and tells the sender how much that was. Metrics say nothing of single
// actions, and come every minute even from an idle program, so they would fill a chain that is kept for years.
func rejectMetrics(content []byte, e encoding, w *writer) error {
	count := countInProtobuf
	if e == asJSON {
		count = countInJSON
	}
	points, err := count(content, pathToDataPoints)
	if err != nil {
		return err
	}
	w.reject(points, "anchorlog records traces and logs, and no metrics; set OTEL_METRICS_EXPORTER=none, or send them elsewhere")
	return nil
}

func countInProtobuf(wire []byte, path []step) (int, error) {
	if len(path) == 0 {
		return 1, nil
	}
	total := 0
	err := eachField(wire, func(number protowire.Number, content []byte) error {
		if !slices.Contains(path[0].numbers, number) {
			return nil
		}
		n, err := countInProtobuf(content, path[1:])
		total += n
		return err
	})
	return total, err
}

func countInJSON(text []byte, path []step) (int, error) {
	text, err := plainJSON(text)
	if err != nil {
		return 0, err
	}
	text = jsonskim.SkipSpace(text)
	if !json.Valid(text) || text[0] != '{' {
		return 0, refuse(http.StatusBadRequest, "the request is not one whole JSON object")
	}
	return countInObject(text, path), nil
}

func countInObject(object []byte, path []step) int {
	if len(path) == 0 {
		return 1
	}
	total := 0
	for name, value := range jsonskim.Members(object) {
		if !slices.Contains(path[0].names, string(jsonskim.Text(name))) {
			continue
		}
		if value[0] == '{' {
			total += countInObject(value, path[1:])
			continue
		}
		for element := range jsonskim.Elements(value) {
			total += countInObject(element, path[1:])
		}
	}
	return total
}
