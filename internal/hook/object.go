package hook

import "encoding/json"

// A jsonObject keeps its values as they were written.
type jsonObject map[string]json.RawMessage

// text returns the content of a member that is a string. Anything else counts as "".
func (o jsonObject) text(name string) string {
	var s string
	_ = json.Unmarshal(o[name], &s)
	return s
}

// takeText is text that also removes the member, unless it returns "".
func (o jsonObject) takeText(name string) string {
	s := o.text(name)
	if s != "" {
		delete(o, name)
	}
	return s
}

// takeObject removes and returns a member that is an object. It leaves any other, and returns nil.
func (o jsonObject) takeObject(name string) jsonObject {
	var inner jsonObject
	err := json.Unmarshal(o[name], &inner)
	if err != nil || inner == nil {
		return nil
	}
	delete(o, name)
	return inner
}

// moveTo moves a member, if there is one, unless that would overwrite another.
func (o jsonObject) moveTo(to jsonObject, name, newName string) {
	value, ok := o[name]
	if ok && to[newName] == nil {
		delete(o, name)
		to[newName] = value
	}
}

func (o jsonObject) setText(name, s string) {
	o[name], _ = json.Marshal(s) // a string always encodes
}
