package witness

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

// metrics are described by their help texts in newMetrics.
type metrics struct {
	requests *prometheus.CounterVec
	latency  prometheus.Histogram
	logs     prometheus.Gauge
	// These have one value for each log of the policy.
	size       *prometheus.GaugeVec
	cosignedAt *prometheus.GaugeVec
	replayed   *prometheus.GaugeVec
	cheating   *prometheus.GaugeVec
}

func newMetrics(registerer prometheus.Registerer) *metrics {
	with := promauto.With(registerer)
	perLog := func(name, help string) *prometheus.GaugeVec {
		return with.NewGaugeVec(prometheus.GaugeOpts{Name: "anchorlog_witness_" + name, Help: help}, []string{"origin"})
	}
	return &metrics{
		requests: with.NewCounterVec(prometheus.CounterOpts{
			Name: "anchorlog_witness_requests_total",
			Help: "Requests to cosign, by result: cosigned, conflict or a refusal's reason.",
		}, []string{"result"}),
		latency: with.NewHistogram(prometheus.HistogramOpts{
			Name:    "anchorlog_witness_request_seconds",
			Help:    "Time to answer a request to cosign.",
			Buckets: prometheus.ExponentialBuckets(0.0005, 2, 15),
		}),
		logs: with.NewGauge(prometheus.GaugeOpts{
			Name: "anchorlog_witness_logs",
			Help: "Logs that the witness cosigns for, from its policy and from lists.",
		}),
		size:       perLog("size", "Size of the latest cosigned checkpoint."),
		cosignedAt: perLog("cosigned_timestamp_seconds", "Time of the latest cosignature since the start."),
		replayed:   perLog("replayed_size", "Leaves that a replaying witness has checked."),
		cheating:   perLog("log_cheated", "1 if replaying has shown that the log cheated."),
	}
}

// forget removes the values of a log that has left the policy.
func (m *metrics) forget(origin string) {
	for _, perLog := range []*prometheus.GaugeVec{m.size, m.cosignedAt, m.replayed, m.cheating} {
		perLog.DeleteLabelValues(origin)
	}
}
