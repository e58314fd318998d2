package callwire

import "encoding/json"

// ReadDetails returns the Details among the extensions of a record whose role is "caller" or "callee".
// It returns nil if there are none, or if they do not have the types of Details.
func ReadDetails(extensions map[string]json.RawMessage, role string) *Details {
	namespace := CalleeNamespace
	if role == "caller" {
		namespace = CallerNamespace
	}
	content, present := extensions[namespace]
	if !present {
		return nil
	}
	var details *Details
	if json.Unmarshal(content, &details) != nil {
		return nil
	}
	return details
}
