package fleet

// This file has the advice of the findings that only the audit of an anchored roster gives.
const (
	adviceCheckFleetID = "Check the fleet's id against your own record of it. If it is right, ask the fleet's owner for its pack."
	adviceNewFleetPack = `Ask the fleet's owner for a new pack from "anchorlog fleet pack".`
	adviceStaleRoster  = adviceNewFleetPack + " If an older roster is late enough for you, name its time with --fleet-as-of."
	adviceUnknownEntry = "A later release may have written it, so upgrade anchorlog. " +
		"If that does not help, the id is not a fleet's, or its file was changed by hand before it was anchored."
	adviceGiveBothFleets = "Check that id against your own record, and give it too, with its pack: --fleet and --fleet-pack can be repeated."
	adviceWholeRoster    = `No entry of a roster may be left out. ` + adviceNewFleetPack
	adviceUnseenEntries  = "Ask the fleet's owner for those entries. If a thief made them, nothing can show that the roster is complete."

	adviceWithheld = `Ask the fleet's owner for the output of "anchorlog pack" on that machine, and audit again. ` +
		"If its home no longer names that id, give pack each of the machine's ids with --install."
	adviceUndatedRecords = "Audit again when the log answers, or ask the fleet's owner for a pack of that machine."
	adviceNewMachine     = "Ask the fleet's owner for a pack of that machine, and audit again."
	adviceUnreadable     = "Ask the fleet's owner for that file again, or take it out of the folder if it is no pack."
	adviceStray          = "If it is from one of the organisation's machines, ask why that is not enrolled. " +
		"Otherwise take it out of the folder."
	adviceOwnIDsOnly      = `Ask for a pack with only this chain's ids, which "anchorlog pack --install ID" makes.`
	adviceAnchorSurvivors = "Have the machine anchor them under its new key, and ask for a new pack."
	adviceChangedOrOlder  = "Do not rely on that pack. If it is the earlier chain's, ask for one with only that chain's ids."
	adviceInherited       = "Audit that machine without --max-lag, and compare the times of its later records by hand."
	adviceOtherName       = "Check the machine's name, and that this is its evidence."
	adviceNoTimeGiven     = "If the audit or the dispute was announced after that, give the time of the announcement with --declared-before."
	adviceDeclared        = "The organisation may have said this with a motive. Ask for other evidence of what happened."
	adviceLateEnrol       = "The machine could have run a second id, and have enrolled the one that suits it. Ask why it was enrolled so late."
	adviceThinnedEnrol    = "The pack lacks receipts that could clear the key. " +
		"Audit online, or ask for a finer pack, made without --resolution."
	adviceNeverHeard    = "Ask whether the machine runs under another id. If it is out of use, its owner can retire the key."
	adviceSilenceOnline = "Audit online, where the log gives the earliest receipt of each entry."
	adviceSilencePack   = "Ask for a pack of that machine, which has the receipts that show when it made statements."
)
