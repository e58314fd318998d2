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
	// Home is set for a state folder that was named, to keep two homes from sharing it.
	Home string `json:"home,omitempty"`
}

// Source returns what an install in home anchors under these settings.
func (c Config) Source(home string) source.Source {
	switch {
	case c.File == "":
		return source.Home(home)
	case filepath.IsAbs(c.File):
		return source.PlainFile(c.File)
	}
	return source.PlainFile(filepath.Join(home, filepath.FromSlash(c.File)))
}

// Load reads the settings and the policy, which every install has.
// If either is missing, the error wraps fs.ErrNotExist.
func (d Dir) Load() (Config, *policy.Policy, error) {
	config, err := d.ReadConfig()
	if err != nil {
		return Config{}, nil, err
	}
	p, err := d.readPolicy()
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
	return config, nil
}

func parseConfig(text []byte) (Config, error) {
	var config Config
	err := json.Unmarshal(text, &config)
	// The version comes before any error, since a newer format may not fit today's types.
	if config.Version > version {
		return Config{}, fmt.Errorf("version %d was written by a newer anchorlog; upgrade this one", config.Version)
	}
	complete := config.Version == version && config.ID != anchor.ID{}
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

// WriteConfig saves the settings, with today's version.
func (d Dir) WriteConfig(config Config) error {
	config.Version = version
	doc, err := json.MarshalIndent(config, "", "  ")
	if err != nil {
		return err
	}
	return d.write(ConfigFile, append(doc, '\n'))
}

func (d Dir) readPolicy() (*policy.Policy, error) {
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
