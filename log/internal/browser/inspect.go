package browser

import (
	"fmt"
	"os"
	"path/filepath"
)

// A Screen is a size and a colour scheme.
type Screen struct {
	Name          string
	Width, Height int64
	Scheme        string
}

// The screens that every page must suit.
var (
	Light   = Screen{"light", 1160, 800, "light"}
	Dark    = Screen{"dark", 1160, 800, "dark"}
	Phone   = Screen{"phone", 360, 740, "light"}
	Screens = []Screen{Light, Dark, Phone}
)

// Look shows the tab on a screen.
func (b *Tab) Look(s Screen) {
	b.t.Helper()
	b.must(b.driver.look(s))
	b.Wait(fmt.Sprintf(`innerWidth === %d && matchMedia("(prefers-color-scheme: %s)").matches`, s.Width, s.Scheme))
}

// faintText lists the texts whose contrast with their background is below WCAG's 4.5.
const faintText = `(() => {
	const channels = colour => colour.match(/[\d.]+/g).map(Number);
	const luminance = colour => channels(colour).slice(0, 3).map(c => c / 255)
		.map(c => c <= 0.04045 ? c / 12.92 : ((c + 0.055) / 1.055) ** 2.4)
		.reduce((sum, c, i) => sum + c * [0.2126, 0.7152, 0.0722][i], 0.05);
	const behind = e => {
		const colour = getComputedStyle(e).backgroundColor;
		return channels(colour)[3] === 0 && e.parentElement ? behind(e.parentElement) : colour;
	};
	return [...document.body.querySelectorAll("*")].filter(e => {
		if (!e.checkVisibility() || ![...e.childNodes].some(n => n.nodeType === Node.TEXT_NODE && n.data.trim())) return false;
		const ratio = luminance(getComputedStyle(e).color) / luminance(behind(e));
		return Math.max(ratio, 1 / ratio) < 4.5;
	}).map(e => e.textContent.slice(0, 40));
})()`

// Inspect checks on every screen that the page needs no sideways scrolling and has no faint text.
// If ANCHORLOG_SCREENSHOTS names a folder, it saves pictures there, and the page as printed.
func (b *Tab) Inspect(name string) {
	b.t.Helper()
	for _, s := range Screens {
		b.Look(s)
		width := Get[int64](b, "document.documentElement.scrollWidth")
		if width > s.Width {
			b.t.Errorf("%s, %s: the page is %d pixels wide, and the screen %d", name, s.Name, width, s.Width)
		}
		faint := Get[[]string](b, faintText)
		if len(faint) > 0 {
			b.t.Errorf("%s, %s: too little contrast in %q", name, s.Name, faint)
		}
		b.keep(name, s.Name+".png", b.driver.screenshot)
	}
	b.Look(Light)
	b.keep(name, "print.pdf", b.driver.print)
}

// keep saves a picture of the page, if ANCHORLOG_SCREENSHOTS asks for pictures.
func (b *Tab) keep(name, ending string, take func() ([]byte, error)) {
	b.t.Helper()
	dir := os.Getenv("ANCHORLOG_SCREENSHOTS")
	if dir == "" {
		return
	}
	picture, err := take()
	b.must(err)
	b.must(os.WriteFile(filepath.Join(dir, name+"-"+b.Browser+"-"+ending), picture, 0o644))
}
