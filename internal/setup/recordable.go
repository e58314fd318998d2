package setup

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/anchorlog/anchorlog/anchor/oatr"
	"github.com/anchorlog/anchorlog/internal/recorder"
)

// checkRecordable returns what would fail every record in a home, as far as that shows without writing.
// Permissions count only if this user records there, since an account that just anchors needs few.
func checkRecordable(home string, isRecordingUser bool) error {
	if err := recorder.CheckHome(home); err != nil {
		return err
	}
	_, err := oatr.ReadKey(home)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		if seal, _ := oatr.ReadSeal(home); seal.Seq > 0 {
			return fmt.Errorf("there is no %s, so nothing more can be sealed; restore it from a backup", filepath.Join(home, oatr.KeyFile))
		}
	case errors.Is(err, fs.ErrPermission) && !isRecordingUser:
	case err != nil:
		return err
	}
	if !isRecordingUser {
		return nil
	}
	if info, err := os.Stat(home); err == nil && info.Mode().Perm()&0o222 == 0 {
		return fmt.Errorf("%s is read-only", home)
	}
	chain, err := os.OpenFile(filepath.Join(home, oatr.ChainFile), os.O_RDWR|os.O_APPEND, 0)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	return chain.Close()
}
