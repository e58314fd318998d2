package mcpproxy

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"sync"

	"github.com/anchorlog/anchorlog/internal/jsonskim"
	"github.com/anchorlog/anchorlog/internal/recorder"
)

// An observer is shown each frame, and records what it means. It is safe for concurrent use.
type observer struct {
	opts        Options
	queue       *recorder.Queue
	warnOfNoise sync.Once

	mu       sync.Mutex
	server   string // the name for new calls
	calls    callTable
	drafts   []draft // the records of the step that is under way
	last     *commit // the latest that has records
	isClosed bool
}

// newObserver calls the server by defaultName until it knows better.
func newObserver(opts Options, defaultName string) *observer {
	return &observer{
		opts: opts,
		// A signal must not keep the last records off the disk, so nothing ends this context.
		queue:  recorder.NewQueue(context.Background(), opts.Home),
		server: cmp.Or(opts.Name, defaultName),
		calls:  callTable{byKey: map[callKey][]*call{}},
	}
}

// step runs a change under the lock, and queues the records that it drafts. So the chain has them in the order of the changes.
func (o *observer) step(change func()) *commit {
	o.mu.Lock()
	defer o.mu.Unlock()
	if !o.isClosed {
		change()
	}
	return o.commitDrafts()
}

// An admission is a frame from the client whose records are on their way to the disk.
type admission struct {
	observer *observer
	commit   *commit
	calls    []*call // the requests in the frame
	hasCall  bool    // whether any of those is recorded as a call
	refusal  string
}

// fromClient starts to record a frame. The caller must wait before it passes that on.
func (o *observer) fromClient(ch *channel, f *frame) *admission {
	a := &admission{observer: o, refusal: "the proxy is stopping"}
	a.commit = o.step(func() {
		a.refusal = ""
		isRefused := f.isUnread || (f.flaw != "" && o.opts.RequireRecord)
		if f.flaw != "" {
			o.draftIrregular(ch, "client", f, !isRefused)
		}
		if isRefused {
			a.refusal = "the message was not passed on: " + f.flaw
			o.draftRefused(ch, f, a.refusal)
			return
		}
		for _, m := range f.messages {
			// The client's responses are to the server's requests, whose ids have nothing to do with its own.
			if !m.isResponse() {
				a.calls = append(a.calls, o.request(ch, m))
			}
		}
		a.hasCall = slices.ContainsFunc(a.calls, func(c *call) bool { return c.kind == kindCall })
	})
	return a
}

// wait returns once the frame's records are on disk, or have failed. It returns why the frame must not pass, or "".
func (a *admission) wait() (refusal string) {
	saved, failed := a.commit.wait()
	if failed == 0 || a.refusal != "" || !a.observer.opts.RequireRecord || !a.hasCall {
		return a.refusal
	}
	const why = "the call was not passed on, since it could not be recorded"
	slog.Error(why)
	o := a.observer
	o.step(func() {
		for _, c := range a.calls {
			// If the frame is partly on disk, the chain has to say that none of it ran.
			if saved > 0 && c.kind == kindCall {
				o.draftOutcome(c, outcome{decision: "deny", reason: "refused", error: quote(why)})
			}
			o.calls.remove(c)
		}
	}).wait()
	return why
}

// fromServer starts to record a frame. The caller must wait before it passes that on, which it does whatever comes of the records.
func (o *observer) fromServer(ch *channel, f *frame) *commit {
	start := jsonskim.SkipSpace(f.text)
	mayBeMessage := len(f.messages) > 0 || f.isUnread || (len(start) > 0 && start[0] == '{')
	if f.flaw != "" && !mayBeMessage {
		o.warnOfNoise.Do(func() {
			slog.Warn("the server sends text that is not MCP, such as its log; that is passed on, and not recorded")
		})
	}
	return o.step(func() {
		if f.flaw != "" && mayBeMessage {
			o.draftIrregular(ch, "server", f, true)
		}
		for _, m := range f.messages {
			o.serverMessage(ch, m)
		}
	})
}

// takeAnswers is fromServer for a body that need not be MCP, such as that of an HTTP error. It takes only the answers to open calls.
func (o *observer) takeAnswers(ch *channel, f *frame) *commit {
	return o.step(func() {
		for _, m := range f.messages {
			if m.isResponse() && o.calls.findRequest(ch, m.id) != nil {
				o.answer(ch, m)
			}
		}
	})
}

// giveUp records that no answer will come to those of the calls that still await one.
func (o *observer) giveUp(calls []*call, why string) {
	o.step(func() {
		for _, c := range calls {
			// A call that became a task has moved on, and is no longer its request's to end.
			if c.place != nil && c.kind != kindTask {
				o.drop(c, why)
			}
		}
	}).wait()
}

// giveUpScope is giveUp for all the calls and tasks of one client.
func (o *observer) giveUpScope(scope, why string) {
	o.step(func() {
		for _, c := range o.calls.matching(func(c *call) bool { return c.channel.scope == scope }) {
			o.drop(c, why)
		}
	}).wait()
}

// close gives up all calls, and returns once nothing is being written. No frame from the client passes afterwards.
func (o *observer) close(why string) {
	var before *commit
	final := o.step(func() {
		before = o.last
		for _, c := range o.calls.matching(func(*call) bool { return true }) {
			o.drop(c, why)
		}
		o.isClosed = true
	})
	before.wait()
	final.wait()
}

// keep puts a call in the table.
func (o *observer) keep(c *call) {
	dropped := o.calls.add(c)
	if dropped != nil {
		o.drop(dropped, "too many later calls were open to wait any longer")
	}
}

// drop takes a call out of the table, and records that it got no answer.
func (o *observer) drop(c *call, why string) {
	o.calls.remove(c)
	if c.isSettled || (c.kind != kindCall && c.kind != kindTask) {
		return
	}
	slog.Warn("a call got no answer", "tool", c.tool, "cause", why)
	o.draftOutcome(c, outcome{reason: "unanswered", error: quote("no answer was seen: " + why)})
}
