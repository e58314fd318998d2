package storage

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"

	"github.com/go-logr/logr"
	"k8s.io/klog/v2"

	"github.com/anchorlog/anchorlog/anchor/policy"
	"github.com/anchorlog/anchorlog/internal/remedy"
	"github.com/anchorlog/anchorlog/log/internal/complaint"
)

var (
	// ErrLostHistory means that storage lacks leaves that the log has signed for, or holds
	// others in their place. A running log stops on it.
	ErrLostHistory = errors.New("the log has lost part of its history")
	// ErrDamaged is the finding of a check: the files are not those of an honest, whole log.
	ErrDamaged = errors.New("the log is damaged")
	// ErrNotSigning is how the log's signer tells Tessera to try again later.
	ErrNotSigning = errors.New("not signing")
)

// LostHistory returns an [ErrLostHistory] that says what was found.
func LostHistory(format string, args ...any) error {
	return remedy.Errorf(remedy.LostHistory, "%w: %s. Nothing new was signed, because that would fork the log",
		ErrLostHistory, fmt.Sprintf(format, args...))
}

// Damaged returns an [ErrDamaged] with its cause.
func Damaged(cause error) error { return fmt.Errorf("%w: %w", ErrDamaged, cause) }

// DamagedUnlessUntrusted judges the failure to verify a stored checkpoint. One that
// the policy does not trust may be whole, and only need another policy.
func DamagedUnlessUntrusted(err error) error {
	if errors.Is(err, policy.ErrUntrusted) {
		return err
	}
	return Damaged(err)
}

// RouteKlog sends what Tessera writes to klog to slog's default logger.
// A driver calls it before it makes one of Tessera's.
var RouteKlog = sync.OnceFunc(func() {
	var complaints complaint.Throttle
	write := func(line []byte) {
		header, message, _ := bytes.Cut(bytes.TrimSpace(line), []byte("] "))
		isInfo := bytes.HasPrefix(header, []byte("I"))
		// Whoever refused to sign has already said why.
		isRefusal := bytes.Contains(message, []byte(ErrNotSigning.Error()))
		level := slog.LevelDebug
		// Tessera retries ten times a second, and complains each time.
		if !isInfo && !isRefusal && complaints.Due() {
			level = slog.LevelWarn
		}
		slog.Log(context.Background(), level, "tessera", "message", string(message))
	}
	klog.SetLoggerWithOptions(logr.FromSlogHandler(slog.Default().Handler()), klog.WriteKlogBuffer(write))
})
