package store

import (
	"cmp"
	"fmt"
	"math"
	"strings"
	"time"
)

// A selection is a query for records that is being put together.
//
// It names the database index to read, so that its cost does not depend on statistics that a store
// might lack. The first condition that offers one decides, so conditions are added narrowest first.
type selection struct {
	// from is the FROM clause, or "" while no condition has chosen one.
	from string
	// timeColumn has the time of the request, in the table that is read first.
	timeColumn string
	conditions []string
	args       []any
}

// param adds an argument, and returns its placeholder.
func (sel *selection) param(value any) string {
	sel.args = append(sel.args, value)
	return fmt.Sprint("?", len(sel.args))
}

func (sel *selection) where(condition string) { sel.conditions = append(sel.conditions, condition) }

// prefer reads the records through a database index, unless one has been chosen.
func (sel *selection) prefer(indexName string) { sel.from = cmp.Or(sel.from, recordsBy(indexName)) }

// whereIndexed adds a condition, and offers the database index that answers it.
func (sel *selection) whereIndexed(indexName, condition string) {
	sel.prefer(indexName)
	sel.where(condition)
}

func recordsBy(indexName string) string { return "records r INDEXED BY " + indexName }

// whereExtension asks for a value in the extensions. Unless there is a narrower condition, the search starts from there.
func (sel *selection) whereExtension(value string) {
	if sel.from != "" {
		sel.where("EXISTS (SELECT 1 FROM extensions WHERE value = " + sel.param(value) +
			" AND time = r.time AND record = r.id)")
		return
	}
	sel.from = "extensions e CROSS JOIN records r ON r.id = e.record"
	sel.timeColumn = "e.time"
	sel.where("e.value = " + sel.param(value))
}

// whereTime bounds the time of the request. Either bound may be zero.
func (sel *selection) whereTime(since, until time.Time) {
	lower, upper := int64(0), int64(math.MaxInt64)
	if !since.IsZero() {
		lower = since.UnixMicro()
	}
	if !until.IsZero() {
		upper = until.UnixMicro()
	}
	sel.whereIndexed("records_time", sel.timeColumn+" >= "+sel.param(lower))
	sel.where(sel.timeColumn + " < " + sel.param(upper))
}

// sql writes the SELECT with a FROM clause, and any conditions that go with that.
func (sel *selection) sql(from string, conditions ...string) string {
	conditions = append(conditions, sel.conditions...)
	return "SELECT r.call_id, " + sel.timeColumn + " FROM " + from + " WHERE " + strings.Join(conditions, " AND ")
}

// plan writes the SQL, and its arguments, for the callId and time of the matching records, oldest first.
func (snap *snapshot) plan(q Query) (string, []any, error) {
	partyRows := map[string]int64{}
	for _, did := range []string{q.Caller, q.Callee, q.Party} {
		if did == "" {
			continue
		}
		id, err := snap.partyID(did)
		if err != nil {
			return "", nil, err
		}
		partyRows[did] = id
	}

	sel := &selection{timeColumn: "r.time"}
	if q.CallID != "" {
		sel.whereIndexed("records_call", "r.call_id = "+sel.param(q.CallID))
	}
	if q.Extension != "" {
		sel.whereExtension(q.Extension)
	}
	if q.parent != "" {
		sel.whereIndexed("records_parent", "r.parent = "+sel.param(q.parent)+" AND r.fault IS NULL")
	}
	if q.Task != "" {
		sel.whereIndexed("records_task", "r.task = "+sel.param(q.Task))
	}
	if q.Context != "" {
		sel.whereIndexed("records_context", "r.context = "+sel.param(q.Context))
	}
	if q.countsOnly {
		sel.where("r.fault IS NULL")
	}
	if q.Session != "" {
		sel.whereIndexed("records_session", "r.session = "+sel.param(q.Session))
	}
	if q.Caller != "" && q.Callee != "" {
		sel.prefer("records_pair")
	}
	if q.Caller != "" {
		sel.whereIndexed("records_caller", "r.caller = "+sel.param(partyRows[q.Caller]))
	}
	if q.Callee != "" {
		sel.whereIndexed("records_callee", "r.callee = "+sel.param(partyRows[q.Callee]))
	}
	// eitherSide is the placeholder of a party that has to be the caller or the callee.
	eitherSide := ""
	if q.Party != "" {
		eitherSide = sel.param(partyRows[q.Party])
		sel.where(eitherSide + " IN (r.caller, r.callee)")
	}
	if snap.viewer != operatorID {
		eitherSide = sel.param(snap.viewer)
		sel.where(eitherSide + " IN (r.caller, r.callee)")
	}
	partyIsNarrowest := eitherSide != "" && sel.from == ""
	if q.Capability != "" {
		sel.whereIndexed("records_capability", "r.capability = "+sel.param(q.Capability))
	}
	sel.whereTime(q.Since, q.Until)

	const oldestFirst = " ORDER BY 2"
	if partyIsNarrowest {
		// No one database index has both sides, so two are read and merged.
		asCaller := sel.sql(recordsBy("records_caller"), "r.caller = "+eitherSide)
		asCallee := sel.sql(recordsBy("records_callee"), "r.callee = "+eitherSide)
		return asCaller + " UNION ALL " + asCallee + oldestFirst, sel.args, nil
	}
	return sel.sql(sel.from) + oldestFirst, sel.args, nil
}
