package browser

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"
)

type object = map[string]any

// A bidiMessage is the answer to a command, or else an event. See https://w3c.github.io/webdriver-bidi/.
type bidiMessage struct {
	ID      int
	Result  json.RawMessage
	Error   string
	Message string

	Method string
	Params struct {
		Request     struct{ URL string } // of network.beforeRequestSent
		Level, Text string               // of log.entryAdded
	}
}

// A bidi is a WebDriver BiDi connection, for one command at a time.
type bidi struct {
	conn    *websocket.Conn
	lastID  int
	answers chan bidiMessage // closed when the connection ends
}

// dialBiDi connects until ctx ends, and passes each event to onEvent.
func dialBiDi(ctx context.Context, address string, onEvent func(bidiMessage)) (*bidi, error) {
	conn, _, err := websocket.Dial(ctx, address, nil) //nolint:bodyclose // Dial closes it.
	if err != nil {
		return nil, err
	}
	conn.SetReadLimit(256 << 20)
	b := &bidi{conn: conn, answers: make(chan bidiMessage)}
	go b.listen(ctx, onEvent)
	return b, nil
}

func (b *bidi) listen(ctx context.Context, onEvent func(bidiMessage)) {
	defer close(b.answers)
	for {
		var message bidiMessage
		if err := wsjson.Read(ctx, b.conn, &message); err != nil {
			return
		}
		if message.Method != "" {
			onEvent(message)
			continue
		}
		select {
		case b.answers <- message:
		case <-ctx.Done():
		}
	}
}

// call sends a command, and decodes its answer into result unless that is nil.
func (b *bidi) call(method string, params object, result any) error {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	b.lastID++
	if err := wsjson.Write(ctx, b.conn, object{"id": b.lastID, "method": method, "params": params}); err != nil {
		return fmt.Errorf("%s: %w", method, err)
	}
	select {
	case <-ctx.Done():
		return fmt.Errorf("%s: %w", method, ctx.Err())
	case answer, open := <-b.answers:
		switch {
		case !open:
			return fmt.Errorf("%s: the browser has gone", method)
		case answer.Error != "":
			return fmt.Errorf("%s: %s: %s", method, answer.Error, answer.Message)
		case answer.ID != b.lastID:
			return fmt.Errorf("%s: the answer is to an earlier command", method)
		case result == nil:
			return nil
		}
		return json.Unmarshal(answer.Result, result)
	}
}
