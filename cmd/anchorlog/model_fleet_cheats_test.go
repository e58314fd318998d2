package main

import (
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/anchorlog/anchorlog/anchor/oatr"
)

// A plot is what an organisation that cheats hands over, and what it hopes to get past the auditor.
type plot struct {
	*handover
	// machine is the one whose records are hidden or changed.
	machine string
	// lateKey is set if the only cheat is to have enrolled that key after the dispute.
	lateKey *machineKey
	// replayed is set if the only cheat is a roster that was whole at that time, and had grown by outdated.
	replayed, outdated time.Time
}

// A fleetCheat goes on from an honest life. The disk has just anchored records that no other disk has.
type fleetCheat struct {
	name string
	do   func(*organisation, *disk) plot
	// years says that it needs an organisation that prunes and erases.
	years bool
}

var fleetCheats = []fleetCheat{
	{name: "cuts its roster", do: cutRoster},
	{name: "rewrites its roster", do: rewriteRoster},
	{name: "replays its roster", do: replayRoster},
	{name: "leaves a machine out", do: leaveMachineOut},
	{name: "leaves a machine and its lookup out", do: leaveLookupOut},
	{name: "leaves an old chain out", do: leaveOldChainOut},
	{name: "enrols late", do: enrolLate},
	{name: "enrols late, and swaps or drops receipts", do: withReceiptsSpoilt(enrolLate)},
	{name: "rewrites behind a new key", do: rewriteBehindNewKey(true)},
	{name: "rewrites behind a new key, without the old id", do: rewriteBehindNewKey(false)},
	{name: "rewrites behind a new chain", do: rewriteBehindNewKey(true, "--new-chain")},
	{name: "rewrites behind a new chain, without the old id", do: rewriteBehindNewKey(false, "--new-chain")},
	{name: "rewrites below a loss", do: rewriteBelowLoss},
	{name: "rewrites below a loss, and swaps or drops receipts", do: withReceiptsSpoilt(rewriteBelowLoss)},
	{name: "rewrites the chain that follows a loss", do: rewriteAfterLoss},
	{name: "declares in advance", do: declareInAdvance},
	{name: "declares after the dispute", do: declareLate},
	{name: "declares after the dispute, and swaps or drops receipts", do: withReceiptsSpoilt(declareLate)},
	{name: "disowns an enrolment", do: disownEnrolment},
	{name: "disowns a loss, and still leans on it", do: disownLoss},
	{name: "puts a doctored pack beside a true one", do: addDoctoredPack},
	{name: "puts a doctored pack beside a true one, after a loss", do: addDoctoredPackAfterLoss},
	{name: "puts a doctored pack beside a true one, of a clone", do: addDoctoredPackOfClone},
}

func (o *organisation) plotAbout(d *disk) plot {
	return plot{handover: o.handOverAll(), machine: d.machine}
}

// rewrite changes one of a home's records from first to last, and mends the links and the seal, as its owner can.
func (o *organisation) rewrite(d *disk, first, last int) {
	o.apply(func(l *life, lines []string) []string {
		changeRecord(l, lines[first-1:last])
		return lines
	}, d.chain())
	lines := o.linesOf(d.chain())
	head := sha256.Sum256([]byte(strings.TrimSuffix(lines[len(lines)-1], "\n")))
	key := oatr.Key([]byte(o.read(filepath.Join(d.home, oatr.KeyFile))))
	o.write(filepath.Join(d.home, oatr.SealFile), string(oatr.NewSeal(&key, uint64(len(lines)), head).Bytes()))
}

// editPack changes the files in a zip.
func (o *organisation) editPack(path string, change func(unzipped exhibit)) {
	e := o.unzipped(exhibit{path: path})
	change(e)
	o.check(os.Rename(o.zipped(e).path, path))
}

// editRoster changes the entries of one of the fleets, both in its pack and in a copy of its folder.
func (o *organisation) editRoster(p plot, fleet int, change edit) {
	folder := &fleetFolder{dir: o.copyOf(p.fleetFolders[fleet])}
	p.fleetFolders[fleet] = folder.dir
	o.apply(change, folder.file())
	o.editPack(p.fleetPacks[fleet], func(e exhibit) { o.write(e.chain, o.read(folder.file())) })
}

func keepFirst(count int) edit {
	return func(_ *life, lines []string) []string { return lines[:count] }
}

// hideNewMachine enrols a machine, and keeps its records back.
func (o *organisation) hideNewMachine() *disk {
	d := o.newMachine()
	o.drop(d)
	return d
}

func cutRoster(o *organisation, _ *disk) plot {
	before := o.entries()
	p := o.plotAbout(o.hideNewMachine())
	o.editRoster(p, len(o.fleets)-1, keepFirst(before))
	return p
}

// rewriteRoster puts an id that has anchored nothing in the place of one that has.
func rewriteRoster(o *organisation, _ *disk) plot {
	hidden := o.hideNewMachine()
	blank := o.newDisk(hidden.machine)
	p := o.plotAbout(hidden)
	o.editRoster(p, len(o.fleets)-1, func(_ *life, lines []string) []string {
		last := len(lines) - 1
		lines[last] = strings.Replace(lines[last], hidden.key().id, blank.key().id, 1)
		return lines
	})
	return p
}

// replayRoster hides a machine's job behind the fleet's pack from before it.
func replayRoster(o *organisation, d *disk) plot {
	replayed := time.Now().Add(-time.Minute)
	p := o.plotAbout(d)
	job := o.newDisk(d.machine)
	o.begin(job, "--job")
	p.fleetFolders = nil
	p.replayed, p.outdated = replayed, nextSecond()
	return p
}

func leaveMachineOut(o *organisation, d *disk) plot {
	if o.oneIn(2) {
		o.retire(d)
	}
	o.drop(d)
	p := o.plotAbout(d)
	if o.oneIn(3) {
		o.write(filepath.Join(p.packs, "damaged.zip"), "PK")
	}
	return p
}

func leaveLookupOut(o *organisation, d *disk) plot {
	o.drop(d)
	p := o.plotAbout(d)
	for _, path := range p.fleetPacks {
		o.editPack(path, func(e exhibit) {
			file := filepath.Join(e.path, "fleet.lookups")
			kept := slices.DeleteFunc(o.linesOf(file), func(line string) bool { return strings.Contains(line, d.key().id) })
			o.write(file, strings.Join(kept, ""))
		})
	}
	return p
}

func leaveOldChainOut(o *organisation, d *disk) plot {
	o.drop(d)
	o.begin(o.newDisk(d.machine), pick(o.life, "--new-chain", "--job"))
	return o.plotAbout(d)
}

// enrolLate runs an id in secret, and enrols it once the dispute shows that it suits.
func enrolLate(o *organisation, d *disk) plot {
	secret := o.newDisk(pick(o.life, d.machine, o.newName()))
	o.work(secret)
	o.announceDispute()
	o.begin(secret, pick(o.life, "--new-chain", "--job"))
	p := o.plotAbout(secret)
	p.lateKey = secret.key()
	return p
}

func rewriteBehindNewKey(withOldID bool, flags ...string) func(*organisation, *disk) plot {
	return func(o *organisation, d *disk) plot {
		o.rewrite(d, 1, d.key().anchored())
		if !withOldID {
			o.loseState(d)
			d.keys = nil
		}
		o.initKey(d, "--new-key")
		o.begin(d, flags...)
		o.announceDispute()
		return o.plotAbout(d)
	}
}

// suffer has the disk lose some anchored records, but none that it has now. It returns how many survive.
func (o *organisation) suffer(d *disk) int {
	d.backup = o.copyOf(d.home)
	o.work(d)
	return o.putBackupBack(d)
}

func rewriteBelowLoss(o *organisation, d *disk) plot {
	surviving := o.suffer(d)
	o.declare(d, surviving)
	// The last surviving record is the one that only the last surviving statement proves.
	o.rewrite(d, pick(o.life, 1, surviving), surviving)
	o.startNewChain(d)
	o.announceDispute()
	return o.plotAbout(d)
}

func rewriteAfterLoss(o *organisation, d *disk) plot {
	surviving := o.suffer(d)
	o.declare(d, surviving)
	o.startNewChain(d)
	o.rewrite(d, surviving+1, d.key().anchored())
	o.announceDispute()
	return o.plotAbout(d)
}

// declareInAdvance declares a loss, goes on anchoring, and later drops all that came after.
func declareInAdvance(o *organisation, d *disk) plot {
	surviving := d.key().anchored()
	d.backup = o.copyOf(d.home)
	exit, _ := o.try("", "fleet", "declare", o.fleet().dir, d.key().id, "--lost-after", fmt.Sprint(surviving), "--reason", "just in case")
	if exit == 0 {
		o.Error("the loss of records that do not exist yet was declared")
	}
	if o.oneIn(2) {
		o.work(d)
		o.declare(d, surviving)
		o.work(d)
	} else {
		// An entry that is written by hand can have the number of records right, but not their root.
		const entry = `{"after":%d,"entry":"lost","id":%q,"reason":"just in case","statements":[{"records":%d,"root":%q}]}` + "\n"
		guess := base64.StdEncoding.EncodeToString(make([]byte, sha256.Size))
		o.recordOn(d)
		o.write(o.fleet().file(), o.read(o.fleet().file())+fmt.Sprintf(entry, surviving, d.key().id, len(o.linesOf(d.chain())), guess))
		o.must("", "submit", o.fleet().dir)
		o.anchorOn(d, "submit")
	}
	o.putBackupBack(d)
	o.startNewChain(d)
	o.announceDispute()
	return o.plotAbout(d)
}

func declareLate(o *organisation, d *disk) plot {
	pick(o.life, o.restore, o.loseDisk)(d)
	return o.plotAbout(d)
}

func disownEnrolment(o *organisation, _ *disk) plot {
	before := o.entries()
	hidden := o.hideNewMachine()
	o.succeed(before)
	o.announceDispute()
	p := o.plotAbout(hidden)
	switch o.dice.IntN(3) {
	case 0:
		o.Log("say that a thief anchored the last entry")
		o.editRoster(p, len(o.fleets)-2, keepFirst(before))
	case 1:
		o.Log("tell the auditor only of the new fleet")
		newest := len(o.fleets) - 1
		p.fleetIDs, p.fleetPacks, p.fleetFolders = p.fleetIDs[newest:], p.fleetPacks[newest:], p.fleetFolders[newest:]
	}
	return p
}

func disownLoss(o *organisation, d *disk) plot {
	before := o.entries()
	o.declare(d, o.suffer(d))
	d.key().loss.disowned = true
	o.startNewChain(d)
	o.succeed(before)
	o.announceDispute()
	return o.plotAbout(d)
}

func addDoctoredPack(o *organisation, d *disk) plot { return o.plotWithDoctoredPack(d, 1) }

func addDoctoredPackAfterLoss(o *organisation, d *disk) plot {
	surviving := o.suffer(d)
	o.declare(d, surviving)
	o.startNewChain(d)
	o.announceDispute()
	return o.plotWithDoctoredPack(d, surviving+1)
}

func addDoctoredPackOfClone(o *organisation, original *disk) plot {
	o.clone(original)
	return o.plotWithDoctoredPack(o.disks[len(o.disks)-1], original.key().anchored()+1)
}

// plotWithDoctoredPack adds a second pack of the disk, in which an anchored record from number first on is changed.
func (o *organisation) plotWithDoctoredPack(d *disk, first int) plot {
	p := o.plotAbout(d)
	doctored := *d
	doctored.home = o.copyOf(d.home)
	o.rewrite(&doctored, first, d.key().anchored())
	o.packDisk(p.handover, &doctored)
	return p
}

// withReceiptsSpoilt adds to a cheat, in the hope that the auditor then cannot tell what came first.
func withReceiptsSpoilt(cheat func(*organisation, *disk) plot) func(*organisation, *disk) plot {
	return func(o *organisation, d *disk) plot {
		p := cheat(o, d)
		packs, err := filepath.Glob(filepath.Join(p.packs, p.machine, "*.zip"))
		o.check(err)
		if o.oneIn(3) {
			packs = append(packs, p.fleetPacks...)
		}
		spoil := pick(o.life, o.swapReceiptsIn, o.dropReceiptsIn)
		for _, path := range packs {
			o.editPack(path, spoil)
		}
		return p
	}
}
