package install

import (
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/client"
	"github.com/anchorlog/anchorlog/anchor/durable"
	"github.com/anchorlog/anchorlog/anchor/policy"
	"github.com/anchorlog/anchorlog/internal/remedy"
	"github.com/anchorlog/anchorlog/internal/statedir"
)

// InitOptions are the optional settings of an install. What an earlier Init set stays.
type InitOptions struct {
	// State is the state folder, if not HOME/anchor.
	State string
	// File is a plain log to anchor in place of the home's chain.
	File string
	// Rotated is a pattern for the plain log's rotated files, such as "app.log.*". The chain is then all the files in order.
	// A pattern without a folder is for that of File.
	Rotated string
	// Private leaves the last record's hash out of statements.
	Private bool
	// NewKey retires the key and starts a new series.
	NewKey bool
}

// Init makes an install's key, unless it has one, and keeps the policy. It uses no
// network, leaves the recorder's files alone, and is safe to run again.
func Init(ctx context.Context, home string, p *policy.Policy, opts InitOptions) (*Install, error) {
	in := &Install{home: home, state: statedir.Of(home, opts.State), policy: p}
	if err := in.init(ctx, opts); err != nil {
		return nil, err
	}
	return in, nil
}

func (in *Install) init(ctx context.Context, opts InitOptions) error {
	if err := checkLogs(in.policy); err != nil {
		return err
	}
	info, err := os.Stat(in.home)
	if err == nil && !info.IsDir() {
		return remedy.Errorf(remedy.HomeIsFile, "%s is a file, and a home is a folder", in.home)
	}
	absHome, err := filepath.Abs(in.home)
	if err != nil {
		return err
	}
	plainLog, err := plainLogSetting(absHome, opts.File)
	if err != nil {
		return err
	}

	for _, dir := range []string{in.home, in.state.Path} {
		if err := durable.MkdirAll(dir, 0o700); err != nil {
			return err
		}
	}
	unlock, err := in.state.Lock(ctx)
	if err != nil {
		return err
	}
	defer unlock()

	if err := in.mergeConfig(opts, absHome, plainLog); err != nil {
		return err
	}
	rotatedBefore := in.config.Rotated != ""
	if err := in.setRotated(opts.Rotated); err != nil {
		return err
	}
	if err := in.initKey(opts.NewKey); err != nil {
		return err
	}
	if opts.Rotated != "" && !rotatedBefore {
		if err := in.adoptRotation(ctx); err != nil {
			return err
		}
	}
	if err := in.state.WritePolicy(in.policy); err != nil {
		return err
	}
	// The settings are the commit point. A crash before them leaves a key that the next Init takes up.
	return in.state.WriteConfig(in.config)
}

// checkLogs makes sure that the policy has a live log, and that a client can be made for each.
func checkLogs(p *policy.Policy) error {
	if len(p.Today().Logs) == 0 {
		return remedy.Errorf(remedy.PolicyWithoutLog, "the policy names no log")
	}
	for _, log := range p.Today().Logs {
		if _, err := client.New(p, log, client.Options{}); err != nil {
			return err
		}
	}
	return nil
}

// plainLogSetting checks a plain log's path, which may be empty, and returns it as the settings hold it.
func plainLogSetting(absHome, file string) (string, error) {
	if file == "" {
		return "", nil
	}
	info, err := os.Stat(file)
	if err != nil {
		return "", fmt.Errorf("%w; check the path, or create the file first", err)
	}
	if !info.Mode().IsRegular() {
		return "", fmt.Errorf("%s is not a regular file; name the log itself", file)
	}
	absFile, err := filepath.Abs(file)
	if err != nil {
		return "", err
	}
	inHome, err := filepath.Rel(absHome, absFile)
	if err == nil && filepath.IsLocal(inHome) {
		return filepath.ToSlash(inHome), nil
	}
	return absFile, nil
}

// mergeConfig sets in.config to the saved settings, if there are any, with the options on top.
func (in *Install) mergeConfig(opts InitOptions, absHome, plainLog string) error {
	saved, err := in.state.ReadConfig()
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	in.config = saved.In(in.state)
	if opts.State != "" {
		if existsApartFrom(saved.Home, absHome) {
			return remedy.Errorf(remedy.StateShared, "%s is the state of %s", opts.State, saved.Home)
		}
		in.config.Home = absHome
	}
	if plainLog != "" {
		// An audit of the folder reads its chain, and would hold that against the other file's anchor.
		current := in.source()
		if current.Sealed() && existsApartFrom(current.Path(), opts.File) {
			return fmt.Errorf("%s has a chain of its own; to anchor %s, name a new folder", in.home, opts.File)
		}
		in.config.File = plainLog
	}
	in.config.Private = saved.Private || opts.Private
	return nil
}

// existsApartFrom reports whether path leads to a file or a folder, and other does not lead to the same one.
func existsApartFrom(path, other string) bool {
	info, err := os.Stat(path)
	if err != nil {
		return false
	}
	otherInfo, err := os.Stat(other)
	return err != nil || !os.SameFile(info, otherInfo)
}

// initKey settles the key, and with it the id and the log in in.config.
func (in *Install) initKey(renew bool) error {
	key, err := in.state.ReadKey()
	missing := errors.Is(err, fs.ErrNotExist)
	in.config.Private = in.config.Private || key.Private

	// A key that was lost or damaged is replaced only on request, and one that cannot be read never is.
	neverHadKey := missing && in.config.ID == anchor.ID{} && !in.state.HasReceipt()
	replaceable := err == nil || missing || errors.Is(err, statedir.ErrDamagedKey)
	if neverHadKey || renew && replaceable {
		return in.makeKey(missing)
	}
	if err != nil {
		return err
	}

	if in.config.ID != key.ID() || in.policy.Log(in.config.Log) == nil {
		in.config.ID = key.ID()
		in.config.Log = "" // the next submit asks every log
	}
	_, err = in.state.ReadReceipt(in.config.ID, in.policy)
	if errors.Is(err, policy.ErrUntrusted) {
		return remedy.Errorf(remedy.PolicyDropsHistory, "the new policy would give up this install's history (%w)", err)
	}
	return nil
}

// makeKey starts a new series, and retires what is left of the one before.
func (in *Install) makeKey(noKeyFile bool) error {
	_, secret, err := ed25519.GenerateKey(nil)
	if err != nil {
		return err
	}
	key := statedir.Key{PrivateKey: secret, Private: in.config.Private}
	if err := in.state.Retire(); err != nil {
		return err
	}
	save := in.state.ReplaceKey
	if noKeyFile {
		save = in.state.CreateKey
	}
	if err := save(key); err != nil {
		return err
	}
	in.config.ID = key.ID()
	in.config.Log = rankLogs(in.policy, key.ID())[0].Origin
	if err := in.state.RemoveReceipt(); err != nil {
		return err
	}
	return in.state.WriteFrontier(statedir.Frontier{Unsent: true})
}
