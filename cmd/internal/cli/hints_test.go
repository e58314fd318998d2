package cli

import (
	"errors"
	"fmt"
	"io/fs"
	"testing"

	"github.com/anchorlog/anchorlog/internal/remedy"
)

func TestEveryKindOfTroubleHasAHint(t *testing.T) {
	for kind := range remedy.Kinds {
		if hints[kind] == "" {
			t.Errorf("kind %d has no hint", kind)
		}
	}
}

func TestAHintFollowsItsOwnError(t *testing.T) {
	shared := remedy.Errorf(remedy.StateShared, "s is the state of %s", "h")
	noPolicy := remedy.Errorf(remedy.NoSavedPolicy, "no policy: %w", fs.ErrNotExist)
	err := Fail(ExitWrong, errors.Join(fmt.Errorf("first: %w (so it stopped)", shared), noPolicy, errors.New("plain")))
	const want = "first: s is the state of h; give each home its own --state (so it stopped)\n" +
		"no policy: file does not exist; give it one with --policy\nplain"
	if Explain(err) != want || !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("got %q", Explain(err))
	}
}
