package mcpproxy

import (
	"container/list"
	"crypto/sha256"
	"math"
	"slices"
	"strconv"

	"github.com/anchorlog/anchorlog/internal/jsonskim"
)

// A channel is the way by which messages came: the pipes of stdio, or one HTTP request with its response.
type channel struct {
	// scope names all the channels that share one client's request ids. An answer may come on any of them.
	scope string
	// session is the sessionId of records, and the scope of tasks.
	session string
}

// A call is a request that awaits its answer, or a task that awaits its result.
type call struct {
	key     callKey
	channel *channel
	place   *list.Element // in callTable.byAge, or nil if the call is not in the table

	kind     kind
	actionID string
	method   string
	server   string
	tool     string
	// These are nil if they are absent, or too long to keep.
	requestID []byte
	arguments []byte
	// taskID is the task that the call became, or that it asks about.
	taskID string

	// isSettled says that a record tells how the call ended. It stays in the table in case more comes.
	isSettled bool
	// isIDReused says that another request had the same id at the same time, so their answers may be swapped.
	isIDReused bool
	// rival is a copy of such a request, if that has records which the answer to this one would not give.
	rival *call
	// isSalvaged is as for a message.
	isSalvaged bool
}

// noteRival is told of a request with the same id, or nil. Of several it keeps the one of which most is recorded.
func (c *call) noteRival(other *call) {
	if other == nil || c.kind == kindCall || other.kind == c.kind || other.kind == kindQuiet {
		return
	}
	if c.rival == nil || other.kind == kindCall {
		rival := *other
		rival.place, rival.rival = nil, nil
		c.rival = &rival
	}
}

// A callKey is a hash, since a peer chooses how long its ids are.
type callKey [sha256.Size]byte

// requestKey keeps the string "1" apart from the number 1. It does not tell 1 from 1.0 or 1.5, since a server may answer all with 1.
func requestKey(scope string, id []byte) callKey {
	number, err := strconv.ParseFloat(string(id), 64)
	switch {
	case err == nil && math.Trunc(number) == 0:
		return keyOf(scope, "number", "0") // which has two signs
	case err == nil:
		return keyOf(scope, "number", strconv.FormatFloat(math.Trunc(number), 'g', -1, 64))
	case id[0] == '"':
		return keyOf(scope, "string", string(jsonskim.Text(id)))
	}
	return keyOf(scope, "other", string(id))
}

func taskKey(session, taskID string) callKey { return keyOf(session, "task", taskID) }

func keyOf(scope, sort, name string) callKey {
	return sha256.Sum256([]byte(scope + "\x00" + sort + "\x00" + name))
}

// A callTable finds a call by its key, and knows which is the oldest.
type callTable struct {
	byKey map[callKey][]*call
	byAge list.List
}

// add puts a call in the table. If that is then too full, it takes out the oldest call and returns it.
func (t *callTable) add(c *call) (dropped *call) {
	for _, other := range slices.Clone(t.byKey[c.key]) {
		other.isIDReused = true
		c.isIDReused = true
		c.noteRival(other.rival)
		c.noteRival(other)
		other.noteRival(c)
		if other.isSettled {
			t.remove(other)
		}
	}
	t.byKey[c.key] = append(t.byKey[c.key], c)
	c.place = t.byAge.PushBack(c)
	if t.byAge.Len() <= maxOpenCalls {
		return nil
	}
	dropped = t.byAge.Front().Value.(*call)
	t.remove(dropped)
	return dropped
}

func (t *callTable) remove(c *call) {
	if c.place == nil {
		return
	}
	t.byAge.Remove(c.place)
	c.place = nil
	t.byKey[c.key] = slices.DeleteFunc(t.byKey[c.key], func(other *call) bool { return other == c })
	if len(t.byKey[c.key]) == 0 {
		delete(t.byKey, c.key)
	}
}

// findRequest returns the call with that id, or nil. Among several it prefers
// one from the same channel, then one whose id is written the same way, then the oldest.
func (t *callTable) findRequest(ch *channel, id []byte) *call {
	if !isPresent(id) {
		return nil
	}
	var best *call
	bestFit := -1
	for _, c := range t.byKey[requestKey(ch.scope, id)] {
		fit := 0
		if c.channel == ch {
			fit += 2
		}
		if string(c.requestID) == string(id) {
			fit++
		}
		if fit > bestFit {
			best, bestFit = c, fit
		}
	}
	return best
}

// findTask returns the call that became a task, or nil.
func (t *callTable) findTask(ch *channel, taskID string) *call {
	calls := t.byKey[taskKey(ch.session, taskID)]
	if len(calls) == 0 {
		return nil
	}
	return calls[0]
}

// matching returns calls from the oldest to the newest.
func (t *callTable) matching(matches func(*call) bool) []*call {
	var calls []*call
	for place := t.byAge.Front(); place != nil; place = place.Next() {
		c := place.Value.(*call)
		if matches(c) {
			calls = append(calls, c)
		}
	}
	return calls
}
