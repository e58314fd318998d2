package tile

import (
	"testing"
)

func FuzzTilePath(f *testing.F) {
	for _, seed := range [][2]string{{"0", "000"}, {"entries", "x001/234.p/7"}, {"63", "000.p/255"}, {"0", "../.state/treeState"}, {"00", "000.p/256"}} {
		f.Add(seed[0], seed[1])
	}
	f.Fuzz(func(t *testing.T, level, index string) {
		path, ok := Parse(level, index)
		if ok && (path.String() != "tile/"+level+"/"+index || path.Within(0)) {
			t.Errorf("%s/%s parses as %+v", level, index, path)
		}
	})
}
