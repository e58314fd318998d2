package callwire

import (
	"encoding/json"
	"strings"
)

// ReadDetails returns the Details among the extensions of a record whose role is "caller" or "callee".
// It returns nil if there are none, or if they do not have the types of Details.
func ReadDetails(extensions map[string]json.RawMessage, role string) *Details {
	content, present := extensions[Namespace(role)]
	if !present {
		return nil
	}
	var details *Details
	if json.Unmarshal(content, &details) != nil {
		return nil
	}
	return details
}

// PeekClaims reads what a proof claims, at a fraction of the cost of Parse. It checks nothing, and returns nil if it cannot.
func PeekClaims(compact string) *Claims {
	_, rest, _ := strings.Cut(compact, ".")
	payload, _, _ := strings.Cut(rest, ".")
	text, err := encoding.DecodeString(payload)
	var claims *Claims
	if err != nil || json.Unmarshal(text, &claims) != nil {
		return nil
	}
	return claims
}
