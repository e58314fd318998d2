// Package callproxy is the work of "a2a proxy": a reverse proxy that records the calls of an agent which knows nothing of it.
//
// Proofs, notes and records are all the work of the HTTP wrappers in package a2a. A caller's proxy forwards through their
// transport, and a callee's forwards from inside their handler.
//
//   - proxy.go: the settings, and the way of a request.
//   - caller.go, callee.go: what each role adds. identity.go: how the one learns the other's DID. callees.go: how it remembers that.
//   - forward.go: the reverse proxy. limits.go: how much and how long.
//   - message.go: what is read of a body. edit.go: changing one member of it.
//   - card.go, push.go: the URLs in agent cards and in the settings of push notifications.
//   - delegation.go: finding a call's parent. links.go: what the proxies of one home tell each other for that.
//   - homes.go: a home for each counterparty. anchoring.go: anchoring them all.
package callproxy
