package drop

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"time"

	"github.com/anchorlog/anchorlog/anchor/durable"
	"github.com/anchorlog/anchorlog/anchor/oatr"
	"github.com/anchorlog/anchorlog/internal/gap"
	"github.com/anchorlog/anchorlog/internal/owner"
	"github.com/anchorlog/anchorlog/internal/recorder"
	"github.com/anchorlog/anchorlog/internal/retry"
)

// copyFile is the shorter chain until it is whole. It has one name, so that the next run finds what a crash left.
const copyFile = "." + oatr.ChainFile + ".next"

// replace carries out a plan. Its one commit point is the renaming in swap.
func (j *job) replace(ctx context.Context, chain *os.File, p *plan) error {
	r := &replacement{job: j, plan: p, old: chain}
	err := r.takeSteps(ctx)
	if r.copy != nil {
		_ = r.copy.Close()
	}
	// The old chain takes up its room until it is closed, and the gaps may need that.
	_ = chain.Close()
	settleErr := j.settle()
	switch {
	case err != nil:
		return err
	case settleErr != nil:
		return fmt.Errorf("the records are gone and the home is sound, but %w; run the same command again to tidy up", settleErr)
	}
	j.result.Event = p.recorded.Records
	// This only spares the next submit a reading of the whole chain, so it is not worth a long wait.
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	_, _ = j.install.Submit(ctx, j.Client)
	return nil
}

// A replacement is the shorter chain in the making.
type replacement struct {
	*job
	plan *plan
	old  *os.File
	// like has the old chain's permissions and owner.
	like fs.FileInfo
	copy *os.File
	// copied is how far the old chain has been copied or passed over.
	copied int64
}

func (r *replacement) takeSteps(ctx context.Context) error {
	steps := []struct {
		name string
		take func(context.Context) error
	}{
		// The long copy comes first, so a disk without room for it shows before anything is recorded.
		{"copy what stays", r.startCopy},
		// A crash from here on leaves an event that has not come true. The next run takes it up.
		{"record the event", r.recordEvent},
		{"anchor the event", func(ctx context.Context) error { return r.anchor(ctx, r.plan.recorded.Records) }},
		// These gaps are not in force before the swap, since the old chain has the event at another offset.
		{"write the pending gaps", r.writePending},
		{"copy what is new", r.catchUp},
		{"swap the chains", r.swap},
	}
	for _, step := range steps {
		if err := ctx.Err(); err != nil {
			return err
		}
		if err := r.step(step.name, func() error { return step.take(ctx) }); err != nil {
			return err
		}
	}
	return nil
}

func (r *replacement) startCopy(context.Context) (err error) {
	r.like, err = r.old.Stat()
	if err != nil {
		return err
	}
	r.copy, err = os.OpenFile(r.path(copyFile), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	if err := errors.Join(owner.Give(r.copy, r.like), r.copy.Chmod(r.like.Mode().Perm())); err != nil {
		return err
	}
	for _, removed := range r.plan.removed {
		if err := r.copyUpTo(removed.start); err != nil {
			return err
		}
		r.copied = removed.end
	}
	return r.syncUpTo(r.plan.end.Offset)
}

// copyUpTo copies the old chain up to an offset, or to its end.
func (r *replacement) copyUpTo(offset int64) error {
	if offset <= r.copied {
		return nil
	}
	n, err := io.Copy(r.copy, io.NewSectionReader(r.old, r.copied, offset-r.copied))
	r.copied += n
	if err != nil {
		return fmt.Errorf("%w; nothing was dropped, and that takes room for a copy of the records that stay", err)
	}
	return nil
}

func (r *replacement) syncUpTo(offset int64) error {
	if err := r.copyUpTo(offset); err != nil {
		return err
	}
	return r.copy.Sync()
}

func (r *replacement) openWriter(ctx context.Context) (*oatr.Writer, error) {
	ctx, cancel := context.WithTimeout(ctx, recorder.LockWait)
	defer cancel()
	return oatr.OpenWriter(ctx, r.home)
}

func (r *replacement) recordEvent(ctx context.Context) error {
	if r.plan.recorded != nil {
		return nil
	}
	detail, err := json.Marshal(r.plan.detail)
	if err != nil {
		return err
	}
	writer, err := r.openWriter(ctx)
	if err != nil {
		return err
	}
	defer writer.Close()
	start := writer.Position().Offset + 1
	if err := writer.AppendVerbatim(r.plan.event, detail); err != nil {
		return err
	}
	end := writer.Position()
	r.plan.recorded = &eventLine{Position: end, size: end.Offset - start}
	return nil
}

// anchor makes sure that so many records are anchored, and that the install has the receipt.
// With an older one, it would take the new gaps for ones over records that are not anchored.
func (j *job) anchor(ctx context.Context, records uint64) error {
	hasReceipt := func() bool {
		latest, err := j.state.ReadReceipt(j.install.ID(), j.install.Policy())
		return err == nil && latest.Seq >= records
	}
	// A busy watcher hardly ever lets go of the install's lock, but then it anchors the records itself.
	submitting, stop := context.WithCancel(ctx)
	defer stop()
	go func() {
		defer stop()
		for retry.Sleep(submitting, 50*time.Millisecond) {
			if hasReceipt() {
				return
			}
		}
	}()
	status, err := j.install.Submit(submitting, j.Client)
	if hasReceipt() {
		j.status.Anchored = max(j.status.Anchored, records)
		return nil
	}
	if err != nil {
		return err
	}
	for _, warning := range status.Warnings {
		if warning.Reason == "receipt-not-saved" {
			return fmt.Errorf("nothing was dropped, since the receipt could not be saved: %s", warning.Detail)
		}
	}
	return fmt.Errorf("nothing was dropped, since the install has no receipt that covers record %d; try again", records)
}

func (r *replacement) writePending(context.Context) error {
	gaps, err := r.plan.gaps.Format()
	if err != nil {
		return err
	}
	event := r.plan.recorded
	landmark := gap.Landmark{Offset: event.Offset - event.size - r.plan.removedBytes(), Size: event.size, Hash: event.Head}
	return writeLike(r.path(gap.PendingFile), landmark.Pending(gaps), r.like)
}

// catchUp copies what has been recorded meanwhile, so that little is left to do while recorders wait.
// It stops at the last whole record, since a recorder may yet take back whatever follows that.
func (r *replacement) catchUp(ctx context.Context) error {
	writer, err := r.openWriter(ctx)
	if err != nil {
		return err
	}
	end := writer.Position()
	_ = writer.Close() // it has written nothing that is not on disk
	return r.syncUpTo(end.Offset)
}

// swap copies the last records and puts the copy in the chain's place, while no recorder can append.
func (r *replacement) swap(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, recorder.LockWait)
	defer cancel()
	unlock, err := durable.Lock(ctx, r.path(oatr.LockFile))
	if err != nil {
		return err
	}
	defer unlock()
	if err := r.syncUpTo(math.MaxInt64); err != nil {
		return err
	}
	if err := r.checkCopy(); err != nil {
		return err
	}
	if err := r.copy.Close(); err != nil {
		return err
	}
	return durable.Rename(r.path(copyFile), r.path(oatr.ChainFile))
}

// checkCopy makes sure that nobody has replaced either file, and that the pending gaps will be in force for the copy.
func (r *replacement) checkCopy() error {
	copied, err := oatr.Open(r.path(copyFile))
	if err != nil {
		return err
	}
	defer copied.Close()
	_, inForce, err := gap.Opener(oatr.Open).PendingFor(copied, r.home)
	if err != nil {
		return err
	}
	if !inForce || gap.WasReplaced(r.old, r.path(oatr.ChainFile)) || gap.WasReplaced(r.copy, r.path(copyFile)) {
		return fmt.Errorf("some other program changed the files in %s meanwhile, so nothing was dropped; stop it, and try again", r.home)
	}
	return nil
}

// settle ends a replacement, whether it has just succeeded or failed, or was cut short by a crash.
// Pending gaps that are in force become the chain's file of gaps, and whatever else is left over goes.
func (j *job) settle() error {
	if err := j.step("remove the copy", func() error { return remove(j.path(copyFile)) }); err != nil {
		return err
	}
	chain, err := oatr.Open(j.path(oatr.ChainFile))
	if err != nil {
		return err
	}
	defer chain.Close()
	like, err := chain.Stat()
	if err != nil {
		return err
	}
	gaps, inForce, err := gap.Opener(oatr.Open).PendingFor(chain, j.home)
	if err == nil && inForce {
		err = j.step("write the gaps", func() error { return writeLike(j.path(gap.File), gaps, like) })
	}
	if err != nil {
		return err
	}
	durable.Sweep(j.path(gap.File))
	durable.Sweep(j.path(gap.PendingFile))
	return j.step("remove the pending gaps", func() error { return remove(j.path(gap.PendingFile)) })
}

// writeLike replaces a file with one that has the permissions and the owner of another, so that whoever reads one can read both.
func writeLike(path string, data []byte, like fs.FileInfo) error {
	return durable.Write(path, like.Mode().Perm(), func(w io.Writer) error {
		if err := owner.Give(w, like); err != nil {
			return err
		}
		_, err := w.Write(data)
		return err
	})
}
