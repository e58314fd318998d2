package main

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

// An organisation is the story of a fleet and its machines, played with the real commands. It notes each
// statement and entry as it is made, and so knows the truth without asking the verifier.
type organisation struct {
	// life gives it dice, files and commands. That life has no home of its own.
	*life
	policy string

	// fleets are oldest first.
	fleets []*fleetFolder
	// keys are those that are enrolled.
	keys []*machineKey
	// disks are those that still exist, and whose records the organisation hands over.
	disks    []*disk
	machines int
	// lastToAnchor is the id of the machine's key that made the most recent statement.
	lastToAnchor string
	// dispute is when the audit was announced, or zero before that.
	dispute time.Time

	// dayStart is when the latest day began, and since is the start of the period under audit, or zero.
	dayStart, since time.Time
	// prunedBlindly says that a home was pruned after it had lost the state of an earlier key.
	prunedBlindly bool
	// retention is the last that was declared, or nil.
	retention *retention
	// anchoredAt and erasedAt have the earliest time at which each line can have been anchored, and declared erased.
	anchoredAt, erasedAt map[string]time.Time
}

type fleetFolder struct{ id, dir string }

// A disk holds one home.
type disk struct {
	machine, home string
	// keys are all that have anchored its records under this machine's name. The last is in use.
	keys []*machineKey
	// backup is a copy of the home, or empty.
	backup string
	// inUse is false for a finished job, and for a machine that is retired or has never recorded.
	inUse bool
	// forgetful says that the home's state has lost some of the keys.
	forgetful bool
	// restored says that the home, or the one that it is a clone of, has come from a backup.
	restored bool
	gone     gone
	// remembered are the statements of the keys that the home's state knows.
	remembered []promise
	// inherited are the keys that anchored its records before it was cloned.
	inherited []*machineKey
}

func (d *disk) key() *machineKey { return d.keys[len(d.keys)-1] }

func (d *disk) chain() string { return filepath.Join(d.home, "audit.jsonl") }

// A machineKey is an id, with all that it has promised.
type machineKey struct {
	id, machine string
	// statements has the lines that each accepted statement covers.
	statements [][]string
	enrolled   time.Time
	// loss is the last that was declared, or nil.
	loss *declaredLoss
}

func (k *machineKey) anchored() int {
	if len(k.statements) == 0 {
		return 0
	}
	return len(k.statements[len(k.statements)-1])
}

// A declaredLoss says that of a key's anchored records, only those up to after survive.
type declaredLoss struct {
	after, anchored int
	at              time.Time
	disowned        bool
}

func newOrganisation(t *testing.T, w *modelWorld, seed uint64) *organisation {
	l := &life{T: t, modelWorld: w, dice: rand.New(rand.NewPCG(seed, 1)), dir: filepath.Join(w.dir, fmt.Sprint("organisation", seed))}
	l.check(os.Mkdir(l.dir, 0o700))
	o := &organisation{life: l, policy: w.policies[0], anchoredAt: map[string]time.Time{}, erasedAt: map[string]time.Time{}}
	o.startFleet()
	return o
}

// play takes random honest steps, before a dispute and after it.
func (o *organisation) play() {
	first, second := o.newDisk(o.newName()), o.newDisk(o.newName())
	o.enrol([]*disk{first, second})
	o.work(first)
	o.backUp(first)
	o.work(second)
	steps := []func(*disk){
		o.work, o.work, o.work, o.backUp, o.changeKey, o.changeKey, o.clone, o.restore, o.restore, o.loseDisk,
		o.runJob, o.retire, o.addIdleMachine, o.addMachine, o.replaceFleetKey,
	}
	for range 2 + o.dice.IntN(3) {
		pick(o.life, steps...)(o.anyDisk())
	}
	o.announceDispute()
	for range o.dice.IntN(3) {
		pick(o.life, steps...)(o.anyDisk())
	}
	if o.oneIn(3) {
		o.recordOn(o.anyDisk())
	}
}

func (o *organisation) anyDisk() *disk {
	inUse := slices.DeleteFunc(slices.Clone(o.disks), func(d *disk) bool { return !d.inUse })
	if len(inUse) == 0 {
		return o.newMachine()
	}
	return pick(o.life, inUse...)
}

// nextSecond waits for one to begin, and returns it. Witnesses count in seconds, so only that parts before from after.
func nextSecond() time.Time {
	next := time.Now().Truncate(time.Second).Add(time.Second)
	time.Sleep(time.Until(next))
	return next
}

// announceDispute comes after all that has been anchored. The log keeps only its epochs'
// checkpoints, so it dates a statement by the next epoch, for which a lookup waits.
func (o *organisation) announceDispute() {
	for _, id := range []string{o.fleet().id, o.lastToAnchor} {
		o.must("", "lookup", id, "--policy", o.policy)
	}
	o.dispute = nextSecond()
	o.Log("the dispute is announced")
}

func (o *organisation) fleet() *fleetFolder { return o.fleets[len(o.fleets)-1] }

func (o *organisation) startFleet(flags ...string) {
	dir := o.newPath(".fleet")
	id := o.must("", append([]string{"fleet", "init", dir, "--policy", o.policy}, flags...)...)
	o.fleets = append(o.fleets, &fleetFolder{id: strings.TrimSpace(id), dir: dir})
}

func (f *fleetFolder) file() string { return filepath.Join(f.dir, "fleet.jsonl") }

func (o *organisation) entries() int { return len(o.linesOf(o.fleet().file())) }

func (o *organisation) succeed(last int) {
	o.startFleet("--succeeds", o.fleet().id, "--last", fmt.Sprint(last))
}

func (o *organisation) replaceFleetKey(*disk) {
	o.check(os.RemoveAll(filepath.Join(o.fleet().dir, "anchor")))
	o.succeed(o.entries())
}

func (o *organisation) linesOf(path string) []string {
	return slices.Collect(strings.Lines(o.read(path)))
}

func (o *organisation) copyOf(dir string) string {
	copied := o.newPath(".home")
	o.check(os.CopyFS(copied, os.DirFS(dir)))
	return copied
}

func (o *organisation) newName() string {
	o.machines++
	return fmt.Sprint("machine", o.machines)
}

func (o *organisation) newDisk(machine string) *disk {
	d := &disk{machine: machine, home: o.newPath(".home"), inUse: true, gone: gone{}}
	o.disks = append(o.disks, d)
	o.initKey(d)
	return d
}

func (o *organisation) drop(d *disk) {
	o.Log("drop", d.home)
	o.disks = slices.DeleteFunc(o.disks, func(other *disk) bool { return other == d })
}

func (o *organisation) initKey(d *disk, flags ...string) {
	id := o.must("", append([]string{"init", d.home, "--policy", o.policy}, flags...)...)
	d.keys = append(d.keys, &machineKey{id: strings.TrimSpace(id), machine: d.machine})
}

// enrol enrols the key that each disk uses now.
func (o *organisation) enrol(disks []*disk, flags ...string) {
	var lines string
	for _, d := range disks {
		lines += d.key().id + " " + d.machine + "\n"
		d.key().enrolled = time.Now()
		o.keys = append(o.keys, d.key())
	}
	o.Log(lines)
	o.must(lines, append([]string{"fleet", "enrol", o.fleet().dir}, flags...)...)
}

// begin enrols a disk's new key, and sets it to work.
func (o *organisation) begin(d *disk, flags ...string) {
	o.enrol([]*disk{d}, flags...)
	o.work(d)
}

func (o *organisation) recordOn(d *disk) {
	var events string
	for range 1 + o.dice.IntN(3) {
		o.written++
		events += fmt.Sprintf(`{"event":"step","detail":{"n":%d}}`+"\n", o.written)
	}
	o.must(events, "record", d.home)
}

// anchorOn runs submit or close, and notes the statement if one was made.
func (o *organisation) anchorOn(d *disk, command string) {
	var status struct {
		Anchored int
		Logged   bool
	}
	from := time.Now()
	o.check(json.Unmarshal([]byte(o.must("", command, d.home, "--json", "--retry-for", "1m")), &status))
	if status.Logged {
		o.noteStatement(d, o.recordsOf(d)[:status.Anchored], from)
	}
}

func (o *organisation) work(d *disk) {
	o.recordOn(d)
	o.anchorOn(d, "submit")
}

func (o *organisation) newMachine() *disk {
	d := o.newDisk(o.newName())
	// Until there is a dispute, it does no harm to enrol an id that has records.
	if o.dispute.IsZero() && o.oneIn(2) {
		o.work(d)
	}
	o.begin(d)
	return d
}

func (o *organisation) addMachine(*disk) { o.newMachine() }

// addIdleMachine enrols one that never records, and may send a heartbeat.
func (o *organisation) addIdleMachine(*disk) {
	d := o.newDisk(o.newName())
	d.inUse = false
	o.enrol([]*disk{d})
	if o.oneIn(2) {
		o.anchorOn(d, "submit")
	}
	if o.oneIn(2) {
		o.drop(d)
	}
}

func (o *organisation) runJob(on *disk) {
	job := o.newDisk(pick(o.life, on.machine, "jobs"))
	job.inUse = false
	o.begin(job, "--job")
	if !o.oneIn(4) {
		o.anchorOn(job, "close")
	}
}

func (o *organisation) retire(d *disk) {
	if o.oneIn(2) {
		o.anchorOn(d, "close")
	}
	o.must("", "fleet", "retire", o.fleet().dir, d.key().id, "--reason", "sold")
	d.inUse = false
}

func (o *organisation) changeKey(d *disk) {
	switch o.dice.IntN(4) {
	case 0:
		o.anchorOn(d, "close")
	case 1:
		o.Log("lose the key")
		o.check(os.Remove(filepath.Join(d.home, "anchor", "key")))
	case 2:
		o.loseState(d)
	}
	o.initKey(d, "--new-key")
	o.begin(d)
}

func (o *organisation) loseState(d *disk) {
	o.Log("lose the key and all the state")
	o.check(os.RemoveAll(filepath.Join(d.home, "anchor")))
	d.forgetful, d.remembered = true, nil
}

func (o *organisation) clone(original *disk) {
	d := &disk{machine: o.newName(), home: o.copyOf(original.home), inUse: true, restored: original.restored}
	d.gone, d.remembered = maps.Clone(original.gone), slices.Clone(original.remembered)
	d.inherited = slices.Concat(original.inherited, original.keys)
	d.forgetful = o.years && original.forgetful
	o.Log("clone", original.machine, "as", d.machine)
	o.disks = append(o.disks, d)
	o.initKey(d, "--new-key")
	o.begin(d)
}

// backUp may take records that are not anchored yet.
func (o *organisation) backUp(d *disk) {
	if o.oneIn(3) {
		o.recordOn(d)
	}
	d.backup = o.copyOf(d.home)
	o.Log("back up", d.machine)
}

func (o *organisation) restore(d *disk) {
	if d.backup == "" {
		o.backUp(d)
	}
	o.work(d)
	o.declare(d, o.putBackupBack(d))
	o.startNewChain(d)
}

// putBackupBack returns the number of records that survive.
func (o *organisation) putBackupBack(d *disk) int {
	o.Log("restore", d.machine)
	d.home, d.backup = d.backup, ""
	d.restored = true
	// A key that was made after the backup is gone with the records.
	hasKey := strings.Contains(o.must("", "init", d.home, "--policy", o.policy), d.key().id)
	d.forgetful = d.forgetful || !hasKey
	if hasKey && o.oneIn(2) {
		o.must("", "close", d.home, "--at-anchor")
	}
	return len(o.linesOf(d.chain()))
}

func (o *organisation) startNewChain(d *disk) {
	o.initKey(d, "--new-key")
	o.begin(d, "--new-chain")
}

// declare declares the loss for each of the disk's keys that has lost anything by it.
func (o *organisation) declare(d *disk, after int) {
	for _, k := range d.keys {
		if k.anchored() <= after || k.loss != nil && k.loss.after <= after {
			continue
		}
		k.loss = &declaredLoss{after: after, anchored: k.anchored(), at: time.Now()}
		o.must("", "fleet", "declare", o.fleet().dir, k.id, "--lost-after", fmt.Sprint(after), "--reason", "an accident")
	}
}

func (o *organisation) loseDisk(d *disk) {
	o.drop(d)
	o.declare(d, 0)
	o.begin(o.newDisk(d.machine), "--new-chain")
}
