package hook

import "github.com/anchorlog/anchorlog/internal/compose"

// answers says how a hook must end for its agent to go on as if there were no hook.
// No answer holds a decision, since an "allow" could skip the user's own permission prompt.
type answers struct {
	// success is what to print after recording, and failure returns what to print otherwise. Either may be nil.
	success object
	failure func(message string) object
	// mustSucceed is set for an agent that blocks an action if its hook fails.
	mustSucceed bool
}

// SuccessAnswer returns what a hook prints on stdout once it has recorded: nothing, or a line of JSON.
func (a *Agent) SuccessAnswer() string {
	if a.answers.success == nil {
		return ""
	}
	return string(compose.Raw(a.answers.success)) + "\n"
}

// FailureAnswer returns what a hook that has failed prints on stdout, and the code with which it exits.
// If the agent has a way to show the message to the user alone, the answer holds it.
func (a *Agent) FailureAnswer(message string) (stdout string, exitCode int) {
	if a.answers.failure != nil {
		stdout = string(compose.Raw(a.answers.failure(message))) + "\n"
	}
	if a.answers.mustSucceed {
		return stdout, 0
	}
	return stdout, 1
}
