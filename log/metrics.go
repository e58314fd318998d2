package log

import (
	"errors"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/anchorlog/anchorlog/log/internal/cosign"
)

// metrics are those that the handlers add to. The gauges are worked out whenever they are collected.
type metrics struct {
	latency  *prometheus.HistogramVec
	refusals *prometheus.CounterVec
	batched  prometheus.Counter
}

// newMetrics registers the log's metrics, unless registerer is nil.
func newMetrics(registerer prometheus.Registerer, s *state, witnesses *cosign.Witnesses) (*metrics, error) {
	m := &metrics{
		latency: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name:    "anchorlog_log_request_seconds",
			Help:    "Time to answer a request that was not refused.",
			Buckets: prometheus.ExponentialBuckets(0.001, 2, 15),
		}, []string{"route"}),
		refusals: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "anchorlog_log_refusals_total",
			Help: "Requests refused, and statements refused within a batch, by the problem's reason.",
		}, []string{"reason"}),
		batched: prometheus.NewCounter(prometheus.CounterOpts{
			Name: "anchorlog_log_batched_statements_total",
			Help: "Statements that came in batches, whatever their outcome.",
		}),
	}
	if registerer == nil {
		return m, nil
	}
	errs := []error{registerer.Register(m.latency), registerer.Register(m.refusals), registerer.Register(m.batched)}
	for _, gauge := range newGauges(s, witnesses) {
		errs = append(errs, registerer.Register(gauge))
	}
	return m, errors.Join(errs...)
}

func newGauges(s *state, witnesses *cosign.Witnesses) []prometheus.Collector {
	var gauges []prometheus.Collector
	add := func(name, help string, value func(now status) float64) {
		opts := prometheus.GaugeOpts{Name: "anchorlog_log_" + name, Help: help}
		gauges = append(gauges, prometheus.NewGaugeFunc(opts, func() float64 { return value(s.status()) }))
	}
	// Until a thing has first happened, its age is the process's, so that an alert on it can fire.
	opened := time.Now()
	age := func(t time.Time) float64 { return min(time.Since(t), time.Since(opened)).Seconds() }

	add("leaves", "Leaves under the latest checkpoint that are folded.",
		func(now status) float64 { return float64(now.leaves) })
	add("installs", "Installs in the map.",
		func(now status) float64 { return float64(now.installs) })
	add("pending_statements", "Statements admitted and not yet published.",
		func(now status) float64 { return float64(now.pending) })
	add("checkpoint_age_seconds", "Time since a checkpoint was published.",
		func(now status) float64 { return age(now.seenAt) })
	add("epoch_age_seconds", "Time since an epoch that can answer lookups was published.",
		func(now status) float64 { return age(now.servedAt) })
	add("quorum", "1 while a quorum of witnesses cosigns, else 0.", func(now status) float64 {
		if now.hasQuorum {
			return 1
		}
		return 0
	})
	return append(gauges, witnessGauges{s, witnesses, age})
}

var (
	witnessLagDesc = prometheus.NewDesc("anchorlog_log_witness_lag_leaves",
		"Published leaves that the witness has not cosigned.", []string{"witness"}, nil)
	witnessAgeDesc = prometheus.NewDesc("anchorlog_log_witness_age_seconds",
		"Time since the witness last cosigned.", []string{"witness"}, nil)
)

// witnessGauges are those of the witnesses that the policy in force has the log ask.
type witnessGauges struct {
	state     *state
	witnesses *cosign.Witnesses
	age       func(time.Time) float64
}

func (g witnessGauges) Describe(descriptions chan<- *prometheus.Desc) {
	descriptions <- witnessLagDesc
	descriptions <- witnessAgeDesc
}

func (g witnessGauges) Collect(metrics chan<- prometheus.Metric) {
	leaves := g.state.status().leaves
	for _, w := range g.witnesses.Asked() {
		status := g.witnesses.Status(w)
		name := strings.ToValidUTF8(w.Name, "?")
		lag := max(0, float64(leaves)-float64(status.Cosigned))
		metrics <- prometheus.MustNewConstMetric(witnessLagDesc, prometheus.GaugeValue, lag, name)
		metrics <- prometheus.MustNewConstMetric(witnessAgeDesc, prometheus.GaugeValue, g.age(status.LastSeen), name)
	}
}
