package statedir

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/durable"
	"github.com/anchorlog/anchorlog/anchor/policy"
	"github.com/anchorlog/anchorlog/internal/remedy"
	"github.com/anchorlog/anchorlog/internal/source"
)

// A Config is an install's settings.
type Config struct {
	Version int       `json:"version"`
	ID      anchor.ID `json:"id"`
	// Log is the origin of the install's log, or empty if every log has to be asked which that is.
	Log string `json:"log,omitempty"`
	// Private says that statements leave out the last record's hash.
	Private bool `json:"private,omitempty"`
	// File is a plain log: relative to the home if it lies in it, so that the home can move.
	File string `json:"file,omitempty"`
	// Rotated is the pattern of the plain log's rotated files: relative to its folder if they lie in or below that.
	Rotated string `json:"rotated,omitempty"`
	// Home is set for a state folder that was named, to keep two homes from sharing it.
	Home string `json:"home,omitempty"`

	// ledger is the path of the ledger in the folder that the settings are from.
	ledger string
}

// rotatingVersion is that of settings with Rotated. A release that knows no rotation must not act on them.
const rotatingVersion = 2

// In returns the settings as those of a state folder.
func (c Config) In(d Dir) Config {
	c.ledger = d.File(LedgerFile)
	return c
}

// neededVersion returns the oldest version that can hold the settings.
func (c Config) neededVersion() int {
	if c.Rotated != "" {
		return rotatingVersion
	}
	return version
}

// Source returns what an install in home anchors under these settings.
func (c Config) Source(home string) source.Source {
	if c.File == "" {
		return source.Home(home)
	}
	path := c.File
	if !filepath.IsAbs(path) {
		path = filepath.Join(home, filepath.FromSlash(c.File))
	}
	if c.Rotated != "" {
		return source.RotatingLog(path, filepath.FromSlash(c.Rotated), c.ledger)
	}
	return source.PlainFile(path)
}

// Load reads the settings and the policy, which every install has.
// If either is missing, the error wraps fs.ErrNotExist.
func (d Dir) Load() (Config, *policy.Policy, error) {
	config, err := d.ReadConfig()
	if err != nil {
		return Config{}, nil, err
	}
	p, err := d.ReadPolicy()
	if err != nil {
		return Config{}, nil, err
	}
	return config, p, nil
}

// ReadConfig reads the settings.
func (d Dir) ReadConfig() (Config, error) {
	text, err := d.readText(ConfigFile)
	if err != nil {
		return Config{}, err
	}
	config, err := parseConfig(text)
	if err != nil {
		return Config{}, fmt.Errorf("%s: %w", d.File(ConfigFile), err)
	}
	return config.In(d), nil
}

func parseConfig(text []byte) (Config, error) {
	var config Config
	err := json.Unmarshal(text, &config)
	// The version comes before any error, since a newer format may not fit today's types.
	if config.Version > config.neededVersion() {
		return Config{}, fmt.Errorf("version %d was written by a newer anchorlog; upgrade this one", config.Version)
	}
	complete := config.Version >= version && config.ID != anchor.ID{}
	if err == nil && !complete {
		err = errors.New("the version or the id is missing")
	}
	if err != nil {
		return Config{}, remedy.Errorf(remedy.DamagedConfig, "line %d: %w", lineOf(err, text), err)
	}
	return config, nil
}

// lineOf returns the line of text at which decoding failed, or 1 if the error does not say.
func lineOf(err error, text []byte) int {
	var bytesRead int64
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		bytesRead = syntax.Offset
	} else if wrongType, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		bytesRead = wrongType.Offset
	}
	lastRead := max(0, min(bytesRead, int64(len(text)))-1)
	return 1 + bytes.Count(text[:lastRead], []byte("\n"))
}

// WriteConfig saves the settings, with the oldest version that can hold them.
func (d Dir) WriteConfig(config Config) error {
	config.Version = config.neededVersion()
	doc, err := json.MarshalIndent(config, "", "  ")
	if err != nil {
		return err
	}
	return d.write(ConfigFile, append(doc, '\n'))
}

// ReadPolicy reads the policy.
func (d Dir) ReadPolicy() (*policy.Policy, error) {
	file, err := durable.ReadFile(d.File(PolicyFile), policy.MaxHistorySize)
	if err != nil {
		return nil, err
	}
	p, err := policy.Parse(file)
	if err != nil {
		return nil, remedy.Errorf(remedy.WrongSavedPolicy, "%s: %w", d.File(PolicyFile), err)
	}
	return p, nil
}

// WritePolicy saves the policy, byte for byte as it was given.
func (d Dir) WritePolicy(p *policy.Policy) error { return d.write(PolicyFile, p.Source) }
