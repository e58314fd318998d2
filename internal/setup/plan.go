package setup

import (
	"context"
	"fmt"
	"strings"

	"github.com/anchorlog/anchorlog/internal/display"
)

// A Plan is what a setup, or the undoing of one, would do. Its texts never quote the user's settings.
type Plan struct {
	// Home is the home's absolute path, and State is its state folder if that is not the usual one.
	Home, State string
	Changes     []Change
	// Kept says what is right already, Warnings what may keep records from coming, and NextSteps what the user must still do.
	Kept, Warnings, NextSteps []string

	// read has every file that the plan rests on.
	read  []*file
	steps []func(context.Context) error
	// others has the ledgers of the other homes, for an undoing.
	others []*ledger
}

// A Change is one thing that a plan does, in words.
type Change struct {
	Summary string
	Details []string
}

// Apply makes the changes, unless a file is no longer as the plan saw it.
// If it fails half way, a new plan finishes the work or undoes it.
func (p *Plan) Apply(ctx context.Context) error {
	for _, f := range p.read {
		if err := f.checkUnchanged(); err != nil {
			return err
		}
	}
	for _, step := range p.steps {
		if err := step(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (p *Plan) readFile(path string) (*file, error) {
	f, err := readFile(path)
	if err == nil {
		p.read = append(p.read, f)
	}
	return f, err
}

func (p *Plan) announce(summary string, details ...string) {
	p.Changes = append(p.Changes, Change{summary, details})
}

func (p *Plan) then(step func(context.Context) error) { p.steps = append(p.steps, step) }

func (p *Plan) warnf(format string, args ...any) {
	p.Warnings = append(p.Warnings, fmt.Sprintf(format, args...))
}

// shellLine writes a command so that it can be pasted.
func shellLine(command []string) string {
	words := make([]string, len(command))
	for i, word := range command {
		words[i] = display.ShellWord(word)
	}
	return strings.Join(words, " ")
}
