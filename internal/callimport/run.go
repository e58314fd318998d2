package callimport

import (
	"context"
	"errors"
	"os"
	"sync"
	"time"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/a2a"
	"github.com/anchorlog/anchorlog/anchor/a2a/store"
	"github.com/anchorlog/anchorlog/anchor/audit"
	"github.com/anchorlog/anchorlog/anchor/client"
	"github.com/anchorlog/anchorlog/anchor/verdict"
)

// progressInterval is how often an observer is told how far a job has come.
const progressInterval = 100 * time.Millisecond

// A Destination is a [store.Store] or a [store.Client].
type Destination interface {
	Import(ctx context.Context, path string, id anchor.ID, opts store.ImportOptions) (*store.Imported, error)
	PushPayloads(ctx context.Context, party string, from a2a.Payloads) (*store.Pushed, error)
}

// An Observer follows the jobs one at a time, in their order, on the goroutine that called Run.
type Observer interface {
	// Progress is called when Run starts to wait for a job. Run calls update while it waits, and then finish.
	Progress(job *Job) (update func(done, total int64), finish func())
	// Ended is called once a job has ended. One that failed may still have an answer from the store.
	Ended(job *Job, err error)
}

// A Result is the verdict of all the jobs together. A job that failed is a finding in it.
type Result struct {
	store.Verdict
	Imports []*Job `json:"imports"`
}

// Run runs the jobs. One party's trouble does not keep the others out, so it fails only if ctx ends.
// logs reaches the logs, and should not hold the store's token.
func (imp *Import) Run(ctx context.Context, to Destination, logs client.Options, jobs []*Job, observer Observer) (*Result, error) {
	var running sync.WaitGroup
	defer running.Wait()
	start := func(job *Job) {
		if job.outcome != nil {
			return
		}
		job.outcome = make(chan error, 1)
		running.Go(func() { job.outcome <- imp.runJob(ctx, to, logs, job) })
	}

	result := &Result{Verdict: noFindings(), Imports: jobs}
	for i, job := range jobs {
		start(job)
		// Reading a chain uses one core and checking its records uses all, so the next chain starts early.
		// A job of the same install does not, as it could overtake this one.
		if i+1 < len(jobs) && jobs[i+1].Install != job.Install {
			start(jobs[i+1])
		}
		err := job.wait(observer)
		if ctx.Err() != nil {
			return nil, errors.New("interrupted; what was taken is kept, and the same command resumes")
		}
		if job.Imported != nil {
			result.Merge(job.Verdict)
		}
		if err != nil {
			result.Merge(verdictOf(job.failure(err, imp.Explain(err))))
		}
		observer.Ended(job, err)
	}
	return result, nil
}

// wait returns the job's outcome, and reports its progress until then.
func (job *Job) wait(observer Observer) error {
	update, finish := observer.Progress(job)
	defer finish()
	for {
		select {
		case err := <-job.outcome:
			return err
		case <-time.After(progressInterval):
			update(job.percent.Load(), 100)
		}
	}
}

// runJob imports a job's chain and then, from a home, its payloads.
func (imp *Import) runJob(ctx context.Context, to Destination, logs client.Options, job *Job) error {
	if job.unusable != nil {
		return job.unusable
	}
	imported, err := to.Import(ctx, job.Path, job.Install, store.ImportOptions{
		Client:   logs,
		Policy:   job.policy,
		Since:    imp.Since,
		Whole:    imp.Whole,
		Progress: func(done, total int64) { job.percent.Store(100 * done / max(1, total)) },
	})
	if err != nil {
		return err
	}
	job.Imported = imported
	if job.retired && imported.Refused && imported.Reason.Wrong() {
		return job.allowForClone(ctx, logs)
	}
	if imported.Refused || imp.NoPayloads || !isFolder(job.Path) {
		return nil
	}
	pushed, err := to.PushPayloads(ctx, imported.Chain.Party, a2a.HomePayloads(job.Path))
	if err != nil {
		return err
	}
	job.Payloads = pushed.Added
	job.Merge(pushed.Verdict)
	return nil
}

func isFolder(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

// failure is the finding for the error with which a job ended.
func (job *Job) failure(err error, detail string) a2a.Finding {
	reason := a2a.Reason(verdict.Error)
	if errors.Is(err, client.ErrUnreachable) {
		reason = a2a.Reason(audit.Unreachable)
	}
	return a2a.Finding{Reason: reason, Detail: detail, Install: job.Install}
}

// noFindings returns a verdict that holds, and that others can be merged into.
func noFindings() store.Verdict {
	return store.Verdict{OK: true, Findings: []a2a.Finding{}, Counts: map[a2a.Reason]uint64{}}
}

// verdictOf returns the verdict of one finding that does not hold.
func verdictOf(f a2a.Finding) store.Verdict {
	return store.Verdict{Reason: f.Reason, Findings: []a2a.Finding{f}, Counts: map[a2a.Reason]uint64{f.Reason: 1}}
}
