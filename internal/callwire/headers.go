package callwire

// The headers in which a caller tells the callee about a call.
const (
	HeaderCall    = "Anchorlog-Call-Id"
	HeaderParent  = "Anchorlog-Parent-Call-Id"
	HeaderSession = "Anchorlog-Session-Id"
	HeaderCaller  = "Anchorlog-Caller-Did"
	HeaderNetwork = "Anchorlog-Caller-Network-Id"
)
