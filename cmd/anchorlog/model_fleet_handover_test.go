package main

import (
	"os"
	"path/filepath"
	"slices"
)

// A handover is what the auditor gets.
type handover struct {
	// packs has a folder for each machine that hands anything over.
	packs string
	// fleetPacks are oldest first. fleetFolders, unless it is nil, may stand in for them online.
	fleetIDs, fleetPacks, fleetFolders []string
}

func (o *organisation) handOverAll() *handover {
	h := &handover{packs: o.newPath(".packs")}
	o.check(os.Mkdir(h.packs, 0o700))
	for _, f := range o.fleets {
		h.fleetIDs = append(h.fleetIDs, f.id)
		h.fleetFolders = append(h.fleetFolders, f.dir)
		h.fleetPacks = append(h.fleetPacks, o.packFleet(f))
	}
	for _, d := range o.disks {
		o.packDisk(h, d)
	}
	return h
}

func (o *organisation) packFleet(f *fleetFolder) string {
	path := o.newPath(".zip")
	o.must("", "fleet", "pack", f.dir, "--policy", o.policy, "-o", path)
	return path
}

func (h *handover) packOf(d *disk) string {
	return filepath.Join(h.packs, d.machine, filepath.Base(d.home)+".zip")
}

func (o *organisation) packDisk(h *handover, d *disk) {
	o.check(os.MkdirAll(filepath.Dir(h.packOf(d)), 0o700))
	args := append([]string{"pack", d.home, "-o", h.packOf(d)}, period{since: o.since}.packFlags()...)
	// The fleet's pack makes up for a forgotten key, unless that key's own receipts are needed.
	needsReceipts := func(k *machineKey) bool { return k.loss != nil || !k.enrolled.Before(o.dispute) }
	var named []*machineKey
	switch {
	case d.forgetful && o.years:
		// Gaps are cut and dated by the keys that the pack knows.
		named = slices.Concat(d.inherited, d.keys)
	case d.forgetful && slices.ContainsFunc(d.keys, needsReceipts):
		named = d.keys
	}
	for _, k := range named {
		args = append(args, "--install", k.id)
	}
	o.must("", args...)
}
