package main

// policyCases give one true receipt under many policies (3.1, 3.2).
func (s suite) policyCases() {
	good := usualLog(chain(6)).receipt(2)
	s.policiesThatHold(good)
	s.policiesWithWrongLines(good)
	s.policiesWithWrongQuorums(good)
}

// policiesThatHold are written in unusual ways.
func (s suite) policiesThatHold(good string) {
	withURL := replaceFirst(parties, "\n", " https://log.example/\n")
	s.addReceipt("policy-saved-again", "3.2", textCase{
		about:  "A policy with a byte-order mark, CRLF, tabs, a comment, a URL and no last line end.",
		policy: bom + crlf("# ours\n\n"+withURL+"\tgroup  most\t2 a b c \nquorum most"),
		input:  good,
		expect: verdict{holds},
	})
	s.addReceipt("policy-in-utf-16", "3.2", textCase{
		about:  "A policy that was saved as UTF-16.",
		policy: utf16(twoOfThree),
		input:  good,
		expect: verdict{holds},
	})
	s.addReceipt("policy-two-log-keys", "3.2", textCase{
		about:  "The log has two keys, and signed with the second.",
		policy: "log " + vkey(origin, logKey+key("old").public()) + "\n" + twoOfThree,
		input:  good,
		expect: verdict{holds},
	})
}

// policiesWithWrongLines are refused for a key or a line that cannot be read.
func (s suite) policiesWithWrongLines(good string) {
	keyOfA := witnessKey + key("a").public()

	s.addReceipt("policy-key-id", "3.1 key-id", textCase{
		about:  "A witness's key id is not that of its key.",
		policy: replaceFirst(twoOfThree, hexOf(keyID("a.example", keyOfA)), "00000000"),
		input:  good,
		expect: verdict{refused},
	})
	s.addReceipt("policy-key-type", "3.1 key-type", textCase{
		about:  "A witness has a key of type 0x01.",
		policy: replaceFirst(twoOfThree, vkey("a.example", keyOfA), vkey("a.example", logKey+key("a").public())),
		input:  good,
		expect: verdict{refused},
	})
	s.addReceipt("policy-control-character", "3.2 policy-text", textCase{
		about:  "A comment holds an escape character.",
		policy: "# \x1b\n" + twoOfThree,
		input:  good,
		expect: verdict{refused},
	})
	s.addReceipt("policy-comment-after-line", "3.2 policy-line", textCase{
		about:  "A comment follows the quorum's name.",
		policy: replaceFirst(twoOfThree, "quorum most", "quorum most # two"),
		input:  good,
		expect: verdict{refused},
	})
	s.addReceipt("policy-unknown-line", "3.2 policy-line", textCase{
		about:  "A line starts with an unknown word.",
		policy: twoOfThree + "monitor m\n",
		input:  good,
		expect: verdict{refused},
	})
	s.addReceipt("policy-key-twice", "3.2 policy-key", textCase{
		about:  "One public key stands under two names.",
		policy: "witness d " + vkey("d.example", keyOfA) + "\n" + twoOfThree,
		input:  good,
		expect: verdict{refused},
	})
}

// policiesWithWrongQuorums are refused for their groups or their quorum line.
func (s suite) policiesWithWrongQuorums(good string) {
	s.addReceipt("policy-threshold-too-high", "3.2 policy-threshold", textCase{
		about:  "A group asks for 4 of 3.",
		policy: replaceFirst(twoOfThree, "most 2", "most 4"),
		input:  good,
		expect: verdict{refused},
	})
	s.addReceipt("policy-threshold-zero", "3.2 policy-threshold", textCase{
		about:  "A group asks for 0 of 3.",
		policy: replaceFirst(twoOfThree, "most 2", "most 0"),
		input:  good,
		expect: verdict{refused},
	})
	s.addReceipt("policy-no-quorum", "3.2 policy-quorum", textCase{
		about:  "There is no quorum line.",
		policy: parties,
		input:  good,
		expect: verdict{refused},
	})
	s.addReceipt("policy-two-quorums", "3.2 policy-quorum", textCase{
		about:  "A second quorum line says none.",
		policy: twoOfThree + "quorum none\n",
		input:  good,
		expect: verdict{refused},
	})
	s.addReceipt("policy-defined-later", "3.2 policy-defined", textCase{
		about:  "The quorum comes before its group.",
		policy: parties + "quorum most\ngroup most 2 a b c\n",
		input:  good,
		expect: verdict{refused},
	})
	s.addReceipt("policy-name-twice", "3.2 policy-name", textCase{
		about:  "A group has a witness's name.",
		policy: parties + "group c all a b\nquorum c\n",
		input:  good,
		expect: verdict{refused},
	})
	s.addReceipt("policy-member-twice", "3.2 policy-member", textCase{
		about:  "One witness is in two groups.",
		policy: parties + "group x any a b\ngroup y any a c\ngroup both all x y\nquorum both\n",
		input:  good,
		expect: verdict{refused},
	})
}
