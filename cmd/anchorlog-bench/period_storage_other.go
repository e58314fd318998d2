//go:build !unix

package main

import (
	"context"
	"errors"
)

func appendToStoppedLog(context.Context, string, [][]byte) error { return errors.ErrUnsupported }
