package secrets

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

func FuzzFind(f *testing.F) {
	for _, unit := range hostileUnits()[:40] {
		f.Add(unit + unit)
	}
	f.Fuzz(func(t *testing.T, text string) {
		end := 0
		for _, secret := range Find(text, true) {
			if secret.Start < end || secret.End <= secret.Start || secret.End > len(text) {
				t.Fatalf("%q has a secret at %v", text, secret)
			}
			end = secret.End
			isLiteral := strings.Contains(text[:secret.Start], "'") && strings.Contains(text[secret.End:], "'")
			if mask := text[secret.Start:secret.End]; !isLiteral && (strings.Contains(mask, "$(") || strings.Contains(mask, "`")) {
				t.Fatalf("%q hides %q", text, mask)
			}
		}
		InWords("", strings.SplitSeq(text, " "))
	})
}

// hostileUnits are what a text can repeat to make a search work hardest.
func hostileUnits() []string {
	units := []string{
		`\neyJaaaaaaaa`, `token="a`, `token:'`, `A_KEY="`, `A_KEY=`, `A_KEY=a `, `--key `, `--token a `, `mysql -pa `, `mysql "`, `mysql '`, `mysql (`, "mysql `",
		`mysql ["a", `, `sudo -S `, `echo a|sudo -S `, `npm set a `, `<password>`, `<password `, `"name":"token",`, `value="a" name="token" `, `://a:`, `://a:;`, `a:b@tcp(`,
		`"token":"\"`, "password: a\n", `ENV A_KEY `, `<name>token`, `password is `, `echo 'a'|`, `by sshpass -p a `, `token=a,`, `-u a:bbbbbb `,
		`a:*:`, `create user a password '`, `create user password `, `machine a.b password `, `\"`, `"\"\\\"mysql `, `token='a b' `, `token='a;b' `,
		"token=a\x1b[1m", "\x1b[1;1", `[["token",`, `[mysql `, `ssh mysql a `, "-----BEGIN PRIVATE KEY-----",
	}
	for _, d := range detectors() {
		units = append(units, strings.Split(d.triggers, ",")...)
	}
	return units
}

// BenchmarkTriggers shows that text made of nothing but triggers costs linear time: the slowest costs as much a byte at either size.
func BenchmarkTriggers(b *testing.B) {
	for _, size := range []int{20_000, 200_000} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			var slowest time.Duration
			var slowestUnit string
			for b.Loop() {
				for _, unit := range hostileUnits() {
					text := strings.Repeat(unit, size/len(unit))
					start := time.Now()
					Find(text, true)
					if took := time.Since(start); took > slowest {
						slowest, slowestUnit = took, unit
					}
				}
			}
			b.Logf("the slowest repeats %q", slowestUnit)
			b.ReportMetric(float64(slowest)/float64(size), "worst-ns/byte")
		})
	}
}

func TestColourCodesWithinASecretFollowItsMask(t *testing.T) {
	text := "token=ab\x1b[01;31m\x1b[Kcd\x1b[m\x1b[Kef12 next"
	want := "token=" + Mask + "\x1b[01;31m\x1b[K\x1b[m\x1b[K next"
	if got := Redact(text, Find(text, false)); got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
