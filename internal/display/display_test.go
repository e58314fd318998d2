package display

import (
	"math"
	"testing"
)

func TestCSVCellsStayText(t *testing.T) {
	for value, want := range map[string]string{
		"=1+1": "'=1+1", " +A1": "' +A1", "-2": "'-2", "@x": "'@x", "\t=1": `\t=1`, "a;=1": "'a;'=1", "007": "'007", "1e5": "'1e5", "3/4": "'3/4", "TRUE": "'TRUE", "mar-1": "'mar-1",
		"": "", "escrow.release": "escrow.release", "market": "market", "2026-03-02T12:00:00Z": "2026-03-02T12:00:00Z", "019b7c1e-52aa-7f00-8a11-0c3f": "019b7c1e-52aa-7f00-8a11-0c3f",
	} {
		if got := Cell(value); got != want {
			t.Errorf("%q: %q, want %q", value, got, want)
		}
	}
}

func TestNumbersKeepTheirWholeRange(t *testing.T) {
	for got, want := range map[string]string{
		Number(0): "0", Number(999): "999", Number(1200): "1,200", Number(-123456): "-123,456",
		Number(uint64(math.MaxUint64)): "18,446,744,073,709,551,615",
	} {
		if got != want {
			t.Errorf("%s, want %s", got, want)
		}
	}
}
