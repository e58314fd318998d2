package keeper

import (
	"crypto/ed25519"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/client"
	"github.com/anchorlog/anchorlog/log/devlog"
)

var patient = Options{RetryFor: time.Minute}

func newFleet(t *testing.T) *Folder {
	t.Parallel()
	log, err := devlog.Start(filepath.Join(t.TempDir(), "log"))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = log.Close() })
	f, _, err := Init(t.Context(), filepath.Join(t.TempDir(), "fleet"), log.Policy, Succession{}, patient)
	if err != nil {
		t.Fatal(err)
	}
	return f
}

func machine(n int) Enrolment {
	seed := sha256.Sum256(fmt.Append(nil, n))
	return Enrolment{ID: anchor.IDOf(ed25519.NewKeyFromSeed(seed[:])), Machine: fmt.Sprint("host", n)}
}

func reopen(t *testing.T, dir string, opts Options) *Folder {
	f, err := Open(dir, opts)
	if err != nil {
		t.Fatal(err)
	}
	return f
}

func wantAnchored(t *testing.T, f *Folder, entries int) {
	t.Helper()
	l, err := f.List(t.Context())
	if err != nil || !l.OK || l.Anchored != uint64(entries) || len(l.Entries) != entries {
		t.Fatalf("want %d entries, all anchored: %+v, %v", entries, l, err)
	}
}

// A meddler sees each statement before the log does.
type meddler func(*http.Request) error

func (m meddler) RoundTrip(r *http.Request) (*http.Response, error) {
	if err := m(r); err != nil {
		return nil, err
	}
	return http.DefaultTransport.RoundTrip(r)
}

func through(m meddler) Options {
	return Options{Client: client.Options{HTTP: &http.Client{Transport: m}}}
}

func TestAThousandIDsTakeOneStatement(t *testing.T) {
	f := newFleet(t)
	statements := 0
	counting := reopen(t, f.dir, through(func(r *http.Request) error {
		if r.Method == http.MethodPost {
			statements++
		}
		return nil
	}))
	var all []Enrolment
	for n := range 1000 {
		all = append(all, machine(n))
	}
	outcome, err := counting.Enrol(t.Context(), all)
	if err != nil || len(outcome.Added) != 1000 || statements != 1 {
		t.Fatalf("%d statements, %v", statements, err)
	}
	wantAnchored(t, f, 1001)
}

func TestABadEntryIsNeverAnchored(t *testing.T) {
	f := newFleet(t)
	known := machine(0)
	if _, err := f.Enrol(t.Context(), []Enrolment{known}); err != nil {
		t.Fatal(err)
	}
	fresh := machine(1).ID
	for want, bad := range map[string]Enrolment{
		"for the machine \"host0\"": {ID: known.ID, Machine: "other"},
		"with other settings":       {ID: known.ID, Machine: known.Machine, Job: true},
		"the fleet itself":          {ID: f.ID(), Machine: "m"},
		"a digit is wrong":          {Machine: "m"},
		"would be taken for":        {ID: fresh, Machine: "HOST０"},
		"is empty":                  {ID: fresh, Machine: " "},
		"control character":         {ID: fresh, Machine: "a\x1b[2Jb"},
		"the limit is 200":          {ID: fresh, Machine: strings.Repeat("m", 201)},
		"not UTF-8":                 {ID: fresh, Machine: "caf\xe9"},
		"only did:key and did:web":  {ID: fresh, Machine: "m", DID: "did:other:x"},
		"not the party itself":      {ID: fresh, Machine: "m", With: "did:web:b.example"},
	} {
		_, err := f.Enrol(t.Context(), []Enrolment{machine(2), bad})
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want %q, got %v", want, err)
		}
	}
	if _, err := f.Retire(t.Context(), fresh, "unknown"); err == nil {
		t.Error("an id that is not enrolled was retired")
	}
	again, err := f.Enrol(t.Context(), []Enrolment{known})
	if err != nil || len(again.Added) != 0 {
		t.Errorf("a repeat gives %+v, %v", again, err)
	}
	wantAnchored(t, f, 2)

	path := entriesPath(f.dir)
	good, _ := os.ReadFile(path)
	for want, edited := range map[string]string{
		"CRLF":            strings.ReplaceAll(string(good), "\n", "\r\n"),
		"byte-order mark": "\ufeff" + string(good),
		"no line end":     strings.TrimSpace(string(good)),
		"line 3":          string(good) + "a note\n",
	} {
		if err := os.WriteFile(path, []byte(edited), 0o600); err != nil {
			t.Fatal(err)
		}
		if _, err := f.Enrol(t.Context(), []Enrolment{machine(2)}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want %q, got %v", want, err)
		}
	}
}

func TestRetiringOnlyTheLastKeyWarns(t *testing.T) {
	f := newFleet(t)
	first, second := machine(0), machine(1)
	second.Machine = first.Machine
	if _, err := f.Enrol(t.Context(), []Enrolment{first, second}); err != nil {
		t.Fatal(err)
	}
	outcome, err := f.Retire(t.Context(), second.ID, "sold")
	if err != nil || !strings.Contains(fmt.Sprint(outcome.Warnings), first.ID.String()) {
		t.Fatalf("%+v, %v", outcome, err)
	}
	outcome, err = f.Retire(t.Context(), first.ID, "sold")
	if err != nil || len(outcome.Warnings) > 0 || !outcome.Roster.Key(first.ID).Chain.AtRest() {
		t.Fatalf("%+v, %v", outcome, err)
	}
}

func TestMostTyposAreNoKey(t *testing.T) {
	typos, caught := 0, 0
	for n := range 40 {
		id := machine(n).ID
		if !isPublicKey(id) {
			t.Fatalf("the real key %s is refused", id)
		}
		for i := range 31 {
			mistyped := id
			mistyped[i] ^= 1
			typos++
			if !isPublicKey(mistyped) {
				caught++
			}
		}
	}
	if caught*10 < typos*9 {
		t.Errorf("%d of %d typos are caught", caught, typos)
	}
}

func TestManyAddAtOnce(t *testing.T) {
	f := newFleet(t)
	var group errgroup.Group
	for n := range 4 {
		own := reopen(t, f.dir, patient)
		group.Go(func() error {
			_, err := own.Enrol(t.Context(), []Enrolment{machine(n)})
			return err
		})
	}
	if err := group.Wait(); err != nil {
		t.Fatal(err)
	}
	wantAnchored(t, f, 5)
}

func TestTwoCopiesOfTheFolder(t *testing.T) {
	f := newFleet(t)
	copied := filepath.Join(t.TempDir(), "copy")
	if err := os.CopyFS(copied, os.DirFS(f.dir)); err != nil {
		t.Fatal(err)
	}
	before, _ := os.ReadFile(entriesPath(copied))

	// The first folder gets in between the copy's check and its statement.
	getInFirst := sync.OnceValue(func() error {
		_, err := f.Enrol(t.Context(), []Enrolment{machine(0)})
		return err
	})
	racing := reopen(t, copied, through(func(r *http.Request) error {
		if r.Method == http.MethodPost {
			return getInFirst()
		}
		return nil
	}))
	for _, when := range []string{"in the race", "afterwards"} {
		_, err := racing.Enrol(t.Context(), []Enrolment{machine(1)})
		after, _ := os.ReadFile(entriesPath(copied))
		if !errors.Is(err, ErrOtherEntries) || string(after) != string(before) {
			t.Fatalf("%s: %v, and the file has:\n%s", when, err, after)
		}
	}

	latest, _ := os.ReadFile(entriesPath(f.dir))
	if err := os.WriteFile(entriesPath(copied), latest, 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err := racing.Enrol(t.Context(), []Enrolment{machine(1)}); err != nil {
		t.Fatal(err)
	}
	wantAnchored(t, racing, 3)
}

func TestALogThatIsAway(t *testing.T) {
	f := newFleet(t)
	away := errors.New("away")
	allAway := reopen(t, f.dir, through(func(*http.Request) error { return away }))
	if _, err := allAway.Enrol(t.Context(), []Enrolment{machine(0)}); !errors.Is(err, client.ErrUnreachable) {
		t.Fatal(err)
	}
	wantAnchored(t, f, 1)

	// A statement that got no answer may have been logged, so its entry has to stay.
	lateAway := reopen(t, f.dir, through(func(r *http.Request) error {
		if r.Method == http.MethodPost {
			return away
		}
		return nil
	}))
	if _, err := lateAway.Enrol(t.Context(), []Enrolment{machine(0)}); !errors.Is(err, ErrNotAnchored) {
		t.Fatal(err)
	}
	if _, err := f.Enrol(t.Context(), []Enrolment{machine(0)}); err != nil {
		t.Fatal(err)
	}
	wantAnchored(t, f, 2)
}

// The folder is of the first version of the format. Its log is gone, and its key guards nothing.
func TestAStoredFolderOpens(t *testing.T) {
	f := reopen(t, filepath.Join("testdata", "v1"), Options{})
	contents, err := ReadContents(f.dir, f.ID())
	if err != nil || len(contents.Entries) != 5 {
		t.Fatalf("%+v, %v", contents, err)
	}
	laptop := contents.Roster.Machine("Ana's laptop")
	if len(laptop.Chains) != 2 || laptop.Keys[0].Lost.After != 1 || !laptop.Chains[0].AtRest() {
		t.Errorf("%+v", laptop)
	}
}
