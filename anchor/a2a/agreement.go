package a2a

import (
	"fmt"
	"strings"
)

// This file says how far two records that match agree, and what is only one side's word.

// limitOfAgreement returns words that go on from "agree". They are usually empty.
// inPart says that one side claims something that the other does not confirm.
func limitOfAgreement(caller, callee account) (words string, inPart bool) {
	var unconfirmed []string
	if isRecovered(callee.details) {
		words = "; the callee's was recovered after a crash, and the outcome is that of its proof"
	} else {
		words = extentOfAgreement(caller, callee)
		unconfirmed = unconfirmedOfEnding(caller, callee)
	}
	if callee.details != nil && callee.details.ServedPath != "" && callee.details.ServedPath != callee.details.Path {
		unconfirmed = append(unconfirmed, fmt.Sprintf("the caller signed the path %.200q, but the callee says that it served %.200q",
			callee.details.Path, callee.details.ServedPath))
	}
	return strings.Join(append([]string{words}, unconfirmed...), "; "), len(unconfirmed) > 0
}

// extentOfAgreement says how much of the response both sides confirm, unless that is all of it.
func extentOfAgreement(caller, callee account) string {
	switch {
	case caller.sawNoResponse() && caller.end() != callee.end():
		return " on the request, and that the connection failed"
	case !isCut(caller.details) && !isCut(callee.details):
		return ""
	case caller.throughFinal() != "" && caller.throughFinal() == callee.throughFinal():
		return " up to the stream's final event"
	case caller.details == nil || !caller.hasOutput() || callee.OutputHash == "":
		return " on the request; the response was cut"
	}
	return fmt.Sprintf(" as far as the response got: it was cut, and the caller received %d bytes", caller.details.OutputSize)
}

// unconfirmedOfEnding lists what only one side claims of the output and the status.
func unconfirmedOfEnding(caller, callee account) []string {
	var claims []string
	switch {
	case caller.OutputHash == callee.OutputHash:
	case callee.hasOutput():
		claims = append(claims, "whatever the callee's output has beyond what the caller received is only the callee's word")
	case caller.hasOutput():
		claims = append(claims, "the output is only the caller's word")
	}
	if caller.details != nil && callee.details != nil && caller.details.HTTPStatus != callee.details.HTTPStatus {
		claims = append(claims, fmt.Sprintf("the HTTP status is %s for the caller and %s for the callee",
			caller.httpStatus(), callee.httpStatus()))
	}
	if caller.Status == callee.Status {
		return claims
	}
	statuses := fmt.Sprintf("only the caller says %s, and only the callee says %s", caller.Status, callee.Status)
	if caller.details == nil || callee.details == nil {
		statuses += ", which is allowed because one record has no details, like those of the first release"
	}
	return append(claims, statuses)
}
