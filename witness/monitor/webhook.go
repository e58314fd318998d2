package monitor

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"sync/atomic"
	"time"

	"github.com/anchorlog/anchorlog/internal/httpclient"
	"github.com/anchorlog/anchorlog/internal/retry"
)

const (
	webhookTimeout = 10 * time.Second
	// maxQueued bounds the reports that wait for a webhook that is down.
	maxQueued = 64
)

// A webhook posts reports to Config.Webhook, in order.
type webhook struct {
	cfg   *Config
	queue chan *Report
	// failing says that the last attempt to deliver failed.
	failing atomic.Bool
}

func newWebhook(cfg *Config) *webhook {
	return &webhook{cfg: cfg, queue: make(chan *Report, maxQueued)}
}

// checkWebhook accepts an http(s) URL, or "" for no webhook.
func checkWebhook(address string) error {
	if address == "" {
		return nil
	}
	u, err := url.Parse(address)
	if err != nil || u.Host == "" || (u.Scheme != "http" && u.Scheme != "https") {
		return errors.New("the webhook is not an http(s) URL")
	}
	return nil
}

func (w *webhook) queueIsFull() bool { return len(w.queue) == maxQueued }

// enqueue drops the oldest report if the queue is full. It never blocks, as long as calls do not overlap.
func (w *webhook) enqueue(report *Report) {
	for w.queueIsFull() {
		select {
		case <-w.queue:
		default: // run has emptied the queue in the meantime
		}
	}
	w.queue <- report
}

// run delivers the queued reports until ctx ends.
func (w *webhook) run(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case report := <-w.queue:
			w.deliver(ctx, report)
		}
	}
}

// deliver posts a report until the webhook takes it. It gives up once the queue is full of newer ones.
func (w *webhook) deliver(ctx context.Context, report *Report) {
	attempt := func() error {
		err := w.post(ctx, report)
		w.failing.Store(err != nil)
		return err
	}
	waits := retry.Doubling(w.cfg.gracePeriod/10, time.Minute)
	again := func(err error) (time.Duration, bool) {
		if ctx.Err() != nil || w.queueIsFull() {
			return 0, false
		}
		w.cfg.Logger.Warn("cannot deliver to the webhook, and will try again", "cause", err)
		return waits.NextBackOff(), true
	}
	_ = retry.Do(ctx, attempt, again) // a failure shows in the metrics
}

// post keeps the URL out of its errors: a webhook's path is often its secret.
func (w *webhook) post(ctx context.Context, report *Report) error {
	ctx, cancel := context.WithTimeout(ctx, webhookTimeout)
	defer cancel()
	body, err := json.Marshal(report)
	if err != nil {
		return err
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, w.cfg.Webhook, bytes.NewReader(body))
	if err != nil {
		return errors.New("the webhook is not a URL")
	}
	req.Header.Set("Content-Type", "application/json")
	resp, err := httpclient.WithoutRedirects(w.cfg.HTTP).Do(req)
	if err != nil {
		return errors.Unwrap(err) // the outer error quotes the URL
	}
	defer resp.Body.Close()
	if resp.StatusCode/100 != 2 {
		return fmt.Errorf("it answered HTTP %d", resp.StatusCode)
	}
	return nil
}
