package monitor

import (
	"slices"
	"time"

	"github.com/anchorlog/anchorlog/anchor/policy"
)

// SetPolicy puts another policy or history in force, and has Run check every log again at once. A log that
// stays keeps its alarms and its progress, and one that leaves keeps its files. After an error, nothing has changed.
func (m *Monitor) SetPolicy(p *policy.Policy) error {
	if len(p.Logs) == 0 {
		return errNoLog
	}
	m.changing.Lock()
	defer m.changing.Unlock()
	// Each log is opened as at a start, so that no policy is taken with which the monitor could not start again.
	var fresh []*follower
	for _, log := range p.Logs {
		f, err := newFollower(m.dir, &m.cfg, m.keeper.list.Load, p, log)
		if err != nil {
			return err
		}
		if err := f.readState(); err != nil {
			return err
		}
		fresh = append(fresh, f)
	}
	if m.life != nil {
		m.stopWorkers()
		defer m.startWorkers()
	}
	m.cfg.Policy = p
	m.keeper.readAt = time.Time{} // a fleet's copy is judged again
	for _, f := range m.followers {
		if p.Log(f.origin) != nil {
			continue
		}
		if err := f.close(); err != nil {
			f.logger.Warn("cannot save the replay's progress", "cause", err)
		}
	}
	m.replaceFollowers(fresh)
	return nil
}

// replaceFollowers takes the fresh followers of new logs. Of a log that stays, it takes only what the policy says.
func (m *Monitor) replaceFollowers(fresh []*follower) {
	m.mu.Lock()
	defer m.mu.Unlock()
	var followers []*follower
	var statuses []*logStatus
	for _, f := range fresh {
		i := slices.IndexFunc(m.followers, func(old *follower) bool { return old.origin == f.origin })
		if i < 0 {
			followers = append(followers, f)
			statuses = append(statuses, f.statusAtStart())
			continue
		}
		m.followers[i].trust = f.trust
		followers = append(followers, m.followers[i])
		statuses = append(statuses, m.statuses[i])
	}
	m.followers = followers
	m.statuses = statuses
	m.report = m.newReport()
}
