package monitor

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

func describe(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc("anchorlog_monitor_"+name, help, labels, nil)
}

var (
	okDesc          = describe("ok", "1 if every log is checked and current, and there is no alarm.")
	alarmsDesc      = describe("alarms", "Alarms that are raised.", "reason")
	undeliveredDesc = describe("webhook_failing", "1 if the last delivery to the webhook failed.")
	droppedDesc     = describe("webhook_dropped_total", "Reports that the webhook never got.")
	sizeDesc        = describe("log_size", "Size of the checkpoint that the log served.", "origin")
	checkedDesc     = describe("checked_size", "Leaves that have been replayed.", "origin")
	asOfDesc        = describe("checkpoint_age_seconds", "Age of the checkpoint, at the last check that reached it.", "origin")
	epochDesc       = describe("epoch_age_seconds", "Age of the latest epoch.", "origin")
	notComparedDesc = describe("witnesses_not_compared", "Witnesses that gave no checkpoint of the log.", "origin")
)

// collector makes the metrics from the latest report.
type collector struct{ monitor *Monitor }

// Describe sends nothing, which Prometheus allows, so that it does not hold Collect to a list.
func (c collector) Describe(chan<- *prometheus.Desc) {}

func (c collector) Collect(metrics chan<- prometheus.Metric) {
	gauge := func(desc *prometheus.Desc, value float64, labels ...string) {
		metrics <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, labels...)
	}
	report := c.monitor.latestReport()
	gauge(okDesc, oneIf(report.OK))
	gauge(undeliveredDesc, oneIf(c.monitor.webhook.Failing()))
	metrics <- prometheus.MustNewConstMetric(droppedDesc, prometheus.CounterValue, float64(c.monitor.webhook.Dropped()))
	counts := map[string]float64{}
	for _, reason := range reasons {
		counts[reason] = 0
	}
	for _, f := range report.Findings {
		counts[f.Reason]++
	}
	for reason, count := range counts {
		gauge(alarmsDesc, count, reason)
	}
	for _, log := range report.Logs {
		gauge(sizeDesc, float64(log.Size), log.Origin)
		gauge(checkedDesc, float64(log.Checked), log.Origin)
		gauge(notComparedDesc, float64(len(log.NotCompared)), log.Origin)
		if log.AsOf != nil {
			gauge(asOfDesc, time.Since(*log.AsOf).Seconds(), log.Origin)
		}
		if log.Epoch != nil {
			gauge(epochDesc, time.Since(*log.Epoch).Seconds(), log.Origin)
		}
	}
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}
