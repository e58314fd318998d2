package main

import (
	"context"
	"os"
	"path/filepath"
	"strconv"

	"github.com/anchorlog/anchorlog/anchor/client"
	"github.com/anchorlog/anchorlog/anchor/policy"
)

// A devLog is "anchorlog dev".
type devLog struct {
	*process
	dir, addr, metricsAddr string
	policyPath             string
	policy                 *policy.Policy
	client                 *client.Client
}

// startDev creates or reopens the log called name, and waits until it is ready. Its witnesses
// do not replay, since that is work for other machines than the one that is measured.
func (b *bench) startDev(name string) (*devLog, error) { return b.startDevWithKeepers(name, 0) }

func (b *bench) startDevWithKeepers(name string, keepers int) (*devLog, error) {
	dev := &devLog{dir: b.path(name), policyPath: filepath.Join(b.path(name), "policy")}
	var err error
	dev.addr, err = freeAddr()
	if err != nil {
		return nil, err
	}
	dev.metricsAddr, err = freeAddr()
	if err != nil {
		return nil, err
	}
	dev.process, err = b.start(b.anchorlog, "dev", dev.dir, "--listen", dev.addr, "--metrics-listen", dev.metricsAddr,
		"--keepers", strconv.Itoa(keepers))
	if err != nil {
		return nil, err
	}
	if err := dev.until(func() bool { return answers("http://" + dev.addr + "/readyz") }); err != nil {
		return nil, err
	}
	file, err := os.ReadFile(dev.policyPath)
	if err != nil {
		return nil, err
	}
	dev.policy, err = policy.Parse(file)
	if err != nil {
		return nil, err
	}
	dev.client, err = client.New(dev.policy, dev.policy.Logs[0], client.Options{})
	return dev, err
}

func (d *devLog) origin() string { return d.policy.Logs[0].Origin }

// sendAndVerify sends the log a load, and verifies a sample of the receipts.
func (d *devLog) sendAndVerify(ctx context.Context, statements load) (*loadResult, error) {
	result, err := statements.send(ctx, d.addr)
	if err != nil {
		return nil, err
	}
	return result, result.verifyReceipts(d.policy)
}
