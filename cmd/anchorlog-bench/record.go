package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/anchorlog/anchorlog/anchor/oatr"
)

// memoryFolder is a tmpfs on every Linux.
const memoryFolder = "/dev/shm"

// benchRecord measures the recorder: on a stream, in a crowd, and as a hook.
func benchRecord(b *bench) error {
	return errors.Join(b.measureStream(), b.measureCrowd(), b.measureHook())
}

// measureStream compares recording many lines on disk with doing so where a sync costs nothing.
func (b *bench) measureStream() error {
	count := b.scaled(100_000)
	var input strings.Builder
	for i := range count {
		fmt.Fprintf(&input, `{"event":"step","detail":{"number":%d,"output":%q}}`+"\n", i, strings.Repeat("all is well ", 36))
	}
	memory, err := os.MkdirTemp(memoryFolder, "anchorlog-bench-")
	if err != nil {
		return err
	}
	defer discard(memory)
	timeIn := func(folder string) (float64, error) {
		home := filepath.Join(folder, "stream")
		defer discard(home)
		start := time.Now()
		_, err := b.runAnchorlog(input.String(), "record", home)
		return time.Since(start).Seconds(), errors.Join(err, checkSealed(home, count))
	}
	var rates spread
	ratios, err := inRounds(func() (float64, error) {
		onDisk, diskErr := timeIn(b.dir)
		inMemory, memoryErr := timeIn(memory)
		rates = append(rates, float64(count)/onDisk)
		return onDisk / inMemory, errors.Join(diskErr, memoryErr)
	})
	if err != nil {
		return err
	}
	b.note(fmt.Sprintf("record of %d lines on disk, a second", count), "%s", rates.format("%.0f"))
	b.checkAtMost("  its time, against tmpfs", 2, ratios)
	return nil
}

// discard removes a scratch folder. A home that stayed would fail the next count of its records.
func discard(folder string) { _ = os.RemoveAll(folder) }

func checkSealed(home string, records int) error {
	seal, err := oatr.ReadSeal(home)
	if err == nil && seal.Seq != uint64(records) {
		return fmt.Errorf("%s has %d records, and should have %d", home, seal.Seq, records)
	}
	return err
}

// measureCrowd compares many recorders that start at once with the same in turn. One that fails ends the section.
func (b *bench) measureCrowd() error {
	count := b.scaled(200)
	home := b.path("crowd")
	cpuOf := func(atOnce int) (time.Duration, error) {
		defer discard(home)
		var cpu time.Duration
		for range count / atOnce {
			used, err := b.recordAtOnce(home, atOnce)
			if err != nil {
				return 0, err
			}
			cpu += used
		}
		return cpu, checkSealed(home, count)
	}
	ratios, err := inRounds(func() (float64, error) {
		together, togetherErr := cpuOf(count)
		inTurn, inTurnErr := cpuOf(1)
		return together.Seconds() / inTurn.Seconds(), errors.Join(togetherErr, inTurnErr)
	})
	if err != nil {
		return err
	}
	b.checkAtMost(fmt.Sprintf("CPU of %d recorders at once, none failing, against in turn", count), 2, ratios)
	return nil
}

// recordAtOnce starts recorders, gives each its line only when all have started, and returns their CPU time.
func (b *bench) recordAtOnce(home string, count int) (cpu time.Duration, err error) {
	var recorders []*exec.Cmd
	var inputs []io.WriteCloser
	for range count {
		recorder := exec.CommandContext(b.ctx, b.anchorlog, "record", home)
		recorder.Stderr = os.Stderr
		input, pipeErr := recorder.StdinPipe()
		err = errors.Join(pipeErr, recorder.Start())
		if err != nil {
			break
		}
		recorders = append(recorders, recorder)
		inputs = append(inputs, input)
	}
	for _, input := range inputs {
		_, _ = io.WriteString(input, `{"event":"bench","detail":{}}`) // a recorder that has died fails below
		_ = input.Close()
	}
	for _, recorder := range recorders {
		err = errors.Join(err, recorder.Wait())
		cpu += recorder.ProcessState.UserTime() + recorder.ProcessState.SystemTime()
	}
	return cpu, err
}

// measureHook compares a hook's call with starting the program at all, and that with starting the released one.
func (b *bench) measureHook() error {
	const input = `{"hook_event_name":"PreToolUse","session_id":"s","tool_use_id":"t","cwd":"/repo",` +
		`"tool_name":"Bash","tool_input":{"command":"go test ./... && git status"}}`
	commands := [][]string{
		{b.anchorlog, "record", b.path("hook"), "--from", "claude-code"},
		{b.anchorlog, "--version"},
		{b.released, "--version"},
	}
	var hookTimes, versionRatios spread
	hookRatios, err := inRounds(func() (float64, error) {
		// The commands take turns, so that a noisy moment hits them all alike.
		samples := make([][]time.Duration, len(commands))
		for range max(3, b.scaled(101)) {
			for i, words := range commands {
				command := exec.CommandContext(b.ctx, words[0], words[1:]...)
				command.Stdin = strings.NewReader(input)
				start := time.Now()
				if err := command.Run(); err != nil {
					return 0, fmt.Errorf("%s: %w", command, err)
				}
				samples[i] = append(samples[i], time.Since(start))
			}
		}
		hook, version, released := median(samples[0]).Seconds(), median(samples[1]).Seconds(), median(samples[2]).Seconds()
		hookTimes = append(hookTimes, hook*1000)
		versionRatios = append(versionRatios, version/released)
		return hook / version, nil
	})
	if err != nil {
		return err
	}
	b.note("a hook's call, ms", "%s", hookTimes.format("%.1f"))
	b.checkAtMost("  against --version", 1.5, hookRatios)
	b.checkAtMost("--version, against the released program's", 1.5, versionRatios)
	return nil
}
