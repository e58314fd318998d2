// Package webhook posts alarms, as JSON, to a URL that the operator gives.
//
// A [Sender] (webhook.go) queues messages, so that a slow webhook delays nobody, and posts
// them in order. [Text] (text.go) makes their member "text", which Slack demands and shows.
//
// Each message should say how everything stands, and not only what has changed.
// Then the last one to arrive is right, even if earlier ones were dropped.
//
// The URL is a secret, since whoever has it can post. No error or log line holds it.
package webhook

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/anchorlog/anchorlog/internal/httpclient"
	"github.com/anchorlog/anchorlog/internal/retry"
)

const (
	// MaxQueued bounds the messages that wait for a webhook that is down.
	MaxQueued = 64

	requestTimeout = 10 * time.Second
	longestWait    = time.Minute
)

// Options are what a Sender needs. Only Logger is required.
type Options struct {
	// URL is where to post. Without one, messages go nowhere.
	URL    string
	HTTP   *http.Client
	Logger *slog.Logger
	// FirstWait is the pause after a first failure, and doubles with each further one. The default is a second.
	FirstWait time.Duration
	// StopGrace is how long a stop waits for the queued messages to be delivered. The default is five seconds.
	StopGrace time.Duration
}

// A Sender posts messages to one webhook. It is safe for concurrent use.
type Sender struct {
	opts Options
	url  *url.URL // nil if there is no webhook

	sending sync.Mutex // held by whoever adds to the queue
	queue   chan any

	failing atomic.Bool
	dropped atomic.Uint64
}

// New checks the URL, and returns a sender that posts nothing before [Sender.Start].
func New(opts Options) (*Sender, error) {
	opts.FirstWait = cmp.Or(opts.FirstWait, time.Second)
	opts.StopGrace = cmp.Or(opts.StopGrace, 5*time.Second)
	s := &Sender{opts: opts, queue: make(chan any, MaxQueued)}
	if opts.URL == "" {
		return s, nil
	}
	u, err := url.Parse(opts.URL)
	if err != nil || u.Hostname() == "" || (u.Scheme != "http" && u.Scheme != "https") {
		return nil, errors.New("the webhook is not an http(s) URL")
	}
	s.url = u
	return s, nil
}

// Failing reports whether the last attempt to deliver failed.
func (s *Sender) Failing() bool { return s.failing.Load() }

// Dropped returns the number of messages that were given up.
func (s *Sender) Dropped() uint64 { return s.dropped.Load() }

func (s *Sender) queueIsFull() bool { return len(s.queue) == MaxQueued }

// Send queues a message, which must not change afterwards. It never waits for
// the webhook: if the queue is full, the oldest message is dropped.
func (s *Sender) Send(message any) {
	if s.url == nil {
		return
	}
	s.sending.Lock()
	defer s.sending.Unlock()
	if s.queueIsFull() {
		select {
		case <-s.queue:
			s.dropped.Add(1)
		default: // the queue was emptied in the meantime
		}
	}
	s.queue <- message
}

// Start delivers messages in the background. The function that it returns
// gives those that are still queued a last chance, and then ends the deliveries.
func (s *Sender) Start() (stop func()) {
	stopping, beginStop := context.WithCancel(context.Background())
	requests, abandon := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { s.run(requests, stopping) })
	return func() {
		beginStop()
		grace := time.AfterFunc(s.opts.StopGrace, abandon)
		defer grace.Stop()
		running.Wait()
		abandon()
	}
}

// run delivers messages until stopping has ended and the queue is empty. Once ctx ends, they are dropped.
func (s *Sender) run(ctx, stopping context.Context) {
	lostAtStop := 0
	for stopping.Err() == nil || len(s.queue) > 0 {
		select {
		case <-stopping.Done():
		case message := <-s.queue:
			if s.deliver(ctx, stopping, message) {
				continue
			}
			s.dropped.Add(1)
			if stopping.Err() != nil {
				lostAtStop++
			}
		}
	}
	if lostAtStop > 0 {
		s.opts.Logger.Error("stopping with messages that the webhook never got", "messages", lostAtStop)
	}
}

// deliver posts a message until the webhook takes it, and reports whether it did.
func (s *Sender) deliver(ctx, stopping context.Context, message any) bool {
	waits := retry.Doubling(s.opts.FirstWait, longestWait)
	for ctx.Err() == nil {
		beganInStop := stopping.Err() != nil
		err := s.post(ctx, message)
		s.failing.Store(err != nil)
		if err == nil {
			return true
		}
		answer, _ := errors.AsType[refusal](err)
		// A message that the webhook will never take must not hold up the later ones.
		if s.queueIsFull() || (answer.blamesMessage() && len(s.queue) > 0) {
			s.opts.Logger.Warn("cannot deliver to the webhook, and will go on with a newer message", "cause", err)
			return false
		}
		if ctx.Err() != nil {
			break
		}
		s.opts.Logger.Warn("cannot deliver to the webhook, and will try again", "cause", err)
		// A stop ends a wait, and leaves time only for short ones after it.
		if beganInStop {
			retry.Sleep(ctx, max(s.opts.FirstWait, answer.retryAfter))
		} else {
			retry.Sleep(stopping, max(waits.NextBackOff(), answer.retryAfter))
		}
	}
	return false
}

// A refusal is an answer with any status but 2xx.
type refusal struct {
	status     int
	retryAfter time.Duration
}

func (r refusal) Error() string { return fmt.Sprintf("it answered HTTP %d", r.status) }

func (r refusal) blamesMessage() bool {
	return r.status == http.StatusBadRequest || r.status == http.StatusRequestEntityTooLarge
}

func (s *Sender) post(ctx context.Context, message any) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	body, err := json.Marshal(message)
	if err != nil {
		return err
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, s.opts.URL, bytes.NewReader(body))
	if err != nil {
		return s.withoutURL(err)
	}
	req.Header.Set("Content-Type", "application/json")
	resp, err := httpclient.WithoutRedirects(s.opts.HTTP).Do(req)
	if err != nil {
		return s.withoutURL(err)
	}
	defer resp.Body.Close()
	if resp.StatusCode/100 == 2 {
		return nil
	}
	// Slack takes about one message a second, and answers a burst with 429 and a number of seconds.
	seconds, _ := strconv.ParseUint(resp.Header.Get("Retry-After"), 10, 16)
	return refusal{resp.StatusCode, min(time.Duration(seconds)*time.Second, longestWait)}
}

// withoutURL takes the URL out of a request's error. Some services keep their secret in the host's name.
func (s *Sender) withoutURL(err error) error {
	if quoting, ok := errors.AsType[*url.Error](err); ok {
		err = quoting.Err
	}
	text := err.Error()
	for _, part := range []string{s.url.RawQuery, s.url.EscapedPath(), s.url.Hostname()} {
		if len(part) > len("/") {
			text = strings.ReplaceAll(text, part, "…")
		}
	}
	return errors.New(text)
}
