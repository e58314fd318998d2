package main

import (
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"

	"github.com/anchorlog/anchorlog/anchor"
	"github.com/anchorlog/anchorlog/anchor/a2a"
	"github.com/anchorlog/anchorlog/anchor/a2a/store"
	"github.com/anchorlog/anchorlog/internal/callwire"
	"github.com/anchorlog/anchorlog/internal/display"
)

// This file has what show prints of a call beyond the fields of its records: their details, the proofs, and the task.

// withDetailsSpelledOut returns a record's fields, with one for each of its details in place of their JSON.
func withDetailsSpelledOut(r *a2a.Record) []a2a.Field {
	fields := r.Fields()
	details := callwire.ReadDetails(r.Extensions, string(r.Role()))
	if details == nil {
		return fields
	}
	fields = slices.DeleteFunc(fields, func(f a2a.Field) bool { return f.Name == "extensions.anchorlog."+string(r.Role()) })
	return append(fields, []a2a.Field{
		{Name: "method", Value: details.Method},
		{Name: "path", Value: details.Path},
		{Name: "servedPath", Value: details.ServedPath},
		{Name: "queryHash", Value: details.QueryHash},
		{Name: "httpStatus", Value: numberUnlessZero(int64(details.HTTPStatus))},
		{Name: "outputSize", Value: numberUnlessZero(details.OutputSize)},
		{Name: "throughFinal", Value: details.ThroughFinal},
		{Name: "taskId", Value: details.TaskID},
		{Name: "contextId", Value: details.ContextID},
		{Name: "remark", Value: describeDetails(details)},
	}...)
}

func numberUnlessZero(n int64) string {
	if n == 0 {
		return ""
	}
	return strconv.FormatInt(n, 10)
}

// describeDetails says what is unusual about a record.
func describeDetails(details *callwire.Details) string {
	var notes []string
	if details.Recovered {
		notes = append(notes, "recovered; claims no outcome")
	}
	if details.Cut {
		notes = append(notes, "output is cut")
	}
	if details.ServedPath != "" {
		notes = append(notes, "served at another path")
	}
	if details.OneSided {
		notes = append(notes, "got no proof")
	}
	return strings.Join(notes, "; ")
}

// printHeldProof prints what the other side signed in the call, if holder has its proof. holder may be nil.
func printHeldProof(out io.Writer, holder *a2a.Entry, full bool) {
	if holder == nil || holder.Proof == "" {
		return
	}
	role := holder.Record.Role()
	signer, act := a2a.Caller, "sent"
	if role == a2a.Caller {
		signer, act = a2a.Callee, "took"
	}
	fmt.Fprintf(out, "\nThe %s's proof, in the %s's record, %s.\n", signer, role, holder.Proof.Describe())
	details := callwire.ReadDetails(holder.Record.Extensions, string(role))
	if details == nil || holder.Proof == a2a.ProofFalse {
		return
	}
	proof, err := callwire.Parse(details.Proof)
	if err != nil {
		return
	}
	install := ""
	if proof.Install != (anchor.ID{}) {
		install = proof.Install.String()
	}
	width := columnWidth(full)
	fmt.Fprintf(out, "It says that %s %s this call at %s, by its own clock:\n",
		abbreviateDID(proof.Signer()), act, display.Time(proof.Time))
	for _, f := range []a2a.Field{
		{Name: "request", Value: strings.TrimSpace(proof.Method + " " + proof.Path)},
		{Name: "queryHash", Value: proof.QueryHash},
		{Name: "inputHash", Value: proof.InputHash},
		{Name: "status", Value: proof.Status},
		{Name: "outputHash", Value: proof.OutputHash},
		{Name: "install", Value: install},
		{Name: "DID document", Value: proof.Document},
	} {
		if f.Value != "" {
			fmt.Fprintf(out, "  %-12s  %s\n", f.Name, abbreviate(f.Value, width))
		}
	}
}

// printTaskCalls lists the calls that send, poll and cancel the call's task, if it has others.
func printTaskCalls(out io.Writer, call *store.Call) error {
	if len(call.SameTask) == 0 {
		return nil
	}
	fmt.Fprintln(out, "\nCalls between these parties about the same task:")
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "CALL\tTIME\tCALLER\tCAPABILITY\tREQUEST\tSTATUS\tRESULT")
	for _, c := range call.SameTask {
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\t%s\t%s\n",
			display.Text(c.CallID), display.Time(c.Time), abbreviateDID(c.Caller), abbreviate(c.Capability, 40),
			abbreviate(c.Request, 40), abbreviate(string(c.Status), 12), display.Text(resultOf(c)))
	}
	if err := table.Flush(); err != nil {
		return err
	}
	if call.MoreOfTask {
		fmt.Fprintln(out, "… and more, which \"anchorlog a2a find --task\" lists.")
	}
	return nil
}
