package compose

import "encoding/json"

// An Object keeps its values as they were written.
type Object map[string]json.RawMessage

// Text returns the content of a member that is a string. Anything else counts as "".
func (o Object) Text(name string) string {
	var s string
	_ = json.Unmarshal(o[name], &s)
	return s
}

// TakeText is Text that also removes the member, unless it returns "".
func (o Object) TakeText(name string) string {
	s := o.Text(name)
	if s != "" {
		delete(o, name)
	}
	return s
}

// TakeObject removes and returns a member that is an object. It leaves any other, and returns nil.
func (o Object) TakeObject(name string) Object {
	var inner Object
	err := json.Unmarshal(o[name], &inner)
	if err != nil || inner == nil {
		return nil
	}
	delete(o, name)
	return inner
}

// MoveTo moves a member, if there is one, unless that would overwrite another.
func (o Object) MoveTo(to Object, name, newName string) {
	value, ok := o[name]
	if ok && to[newName] == nil {
		delete(o, name)
		to[newName] = value
	}
}

// SetText sets a member to a string.
func (o Object) SetText(name, s string) {
	o[name], _ = json.Marshal(s) // a string always encodes
}
