package main

const manifestFile = "manifest.json"

// anchorFile is the name in a pack of k's lookup or receipts from a log.
func anchorFile(k key, origin, suffix string) string {
	return "anchors/" + k.id() + "/" + hexOf(hashOf(origin))[:16] + suffix
}

var (
	lookupFile   = anchorFile(agent, origin, ".lookup")
	receiptsFile = anchorFile(agent, origin, ".receipts")
)

// bareManifest is a pack with nothing in it.
var bareManifest = files{manifestFile: `{"format":"anchorlog/pack/v1"}` + "\n"}

// pack returns the files of a pack. It has these lines, whatever they are, and the agent's anchors in l.
func pack(lines []string, l *log) files {
	return bareManifest.with(chainFile, fileOf(lines)).withAnchors(l, agent)
}

// anchoredPack is the honest pack of six lines that were anchored in the usual log.
func anchoredPack(lines []string) files { return pack(lines, usualLog(lines).epoch(epochTime)) }

// withAnchors returns a copy of a pack that also has k's lookup and receipts from l.
func (f files) withAnchors(l *log, k key) files {
	return f.with(anchorFile(k, l.origin, ".lookup"), l.lookup(k)).
		with(anchorFile(k, l.origin, ".receipts"), jsonLines(l.receipts(k)))
}

// withReceipts returns a copy of a pack that has just these receipts for the agent in the first log.
func (f files) withReceipts(receipts ...string) files { return f.withReceiptsOf(agent, receipts...) }

// withReceiptsOf does the same for any key.
func (f files) withReceiptsOf(k key, receipts ...string) files {
	return f.with(anchorFile(k, origin, ".receipts"), jsonLines(receipts))
}

// sealedPack is a pack that also has a right seal for its lines.
func sealedPack(lines []string, l *log) files {
	return pack(lines, l).with(sealFile, sealWith(homeKey, lines))
}
