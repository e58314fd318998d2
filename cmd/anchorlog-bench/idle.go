package main

import (
	"fmt"
	"time"

	"github.com/anchorlog/anchorlog/anchor/install"
)

// benchIdleWatch measures one watch over many homes in which nothing happens.
func benchIdleWatch(b *bench) error {
	dev, err := b.startDev("dev")
	if err != nil {
		return err
	}
	for _, homes := range []int{b.scaled(100), b.scaled(1000)} {
		watch, err := b.watchNewHomes(dev, homes)
		if err != nil {
			return err
		}
		// The window is long enough to include watch's periodic look at every home.
		window := time.Duration(b.scaled(65)) * time.Second
		before := watch.cpuTime()
		time.Sleep(window)
		percent := 100 * (watch.cpuTime() - before).Seconds() / window.Seconds()
		b.check(fmt.Sprintf("watch on %d idle homes", homes), "1% of a core", percent < 1,
			"%.2f%% over %s, %.0f MB", percent, window, mb(watch.peakMemory()))
		if err := watch.stop(); err != nil {
			return err
		}
	}
	return nil
}

// watchNewHomes starts one watch on n new homes of one record each, and returns once it has anchored them all.
func (b *bench) watchNewHomes(dev *devLog, n int) (*process, error) {
	args := []string{"watch"}
	var installs []*install.Install
	for i := range n {
		home := b.path(fmt.Sprint("home", n, "-", i))
		in, err := b.newHome(dev, home, 1)
		if err != nil {
			return nil, err
		}
		installs = append(installs, in)
		args = append(args, home)
	}
	watch, err := b.start(b.anchorlog, args...)
	if err != nil {
		return nil, err
	}
	for _, in := range installs {
		if err := watch.until(func() bool { return savedSeq(in) == 1 }); err != nil {
			return nil, err
		}
	}
	return watch, nil
}
