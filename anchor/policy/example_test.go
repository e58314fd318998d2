package policy_test

import (
	"fmt"
	"log"

	"github.com/anchorlog/anchorlog/anchor/policy"
)

const policyFile = `
log log.example+3fe55aec+AWHEf81hkk7oKJpp/WavJvU7k1+VLz/DZ9kljgy81LQ9 https://log.example/
witness a a+ce8e9f73+BJzkJRUC1zMfE93tT03OTHPrnk7MD3jacoZAyTT+ISTx
witness b b+3a0c4d7f+BKwjO5H8pbHs0geruwyb8lwHjCe3A1Q1llU3Qu1aRbrI
witness c c+75ad67d3+BMO2yqbyNaZ4Qwb5K8odn94CeFlY+G/8kjIH9dpyE0am
group most 2 a b c
quorum most
`

// The witness a cosigned this at 10:01, and b at 10:02.
const checkpoint = `log.example
42
LXEWQrcmsEQBYnyp+6wy9chTD7GQPMTbAiWHF5IaSIE=

— log.example P+Va7Db9BKlMwoVSAIdEahbjQZkr4d9hHm6rBmr+hyE/NUAAXHL53PnZDrUfcgJciFGSLfF9F2CM9WhgFSdIuNXVUwk=
— a zo6fcwAAAABpW4vc2WneK9JO2jCUnjOaXfyeIots9OyiQOzLwHO3HRzsucr0F4/9SqWo8SBzm8NenKM+Ia2ToRxefDbFg5AUPCEIBA==
— b OgxNfwAAAABpW4wYBeEuitQTwPBuULwNfwIsbQeD/jN50dcO0QZ74Y7xkkj35LaQ2RR59eqZNSvor9/toqCiqyAMgquVhafUwM8zCQ==
`

// Two of three witnesses make a quorum, so the checkpoint's time is that of the second.
func Example() {
	p, err := policy.Parse([]byte(policyFile))
	if err != nil {
		log.Fatal(err)
	}
	c, err := p.Verify([]byte(checkpoint))
	if err != nil {
		log.Fatal(err)
	}
	when, _ := c.Time()
	fmt.Printf("%s had %d leaves by %s\n", c.Origin, c.Size, when)
	// Output: log.example had 42 leaves by 2026-01-05 10:02:00 +0000 UTC
}
