package a2a

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"
)

const (
	// A name is a short string such as an id or a version, and a text is a longer one. Sizes are in bytes.
	maxNameSize = 256
	maxTextSize = 4096
	maxTier     = 4
	// maxNesting leaves room for the JSON around a record, whose readers have limits too.
	maxNesting = 32

	// tierField is the only number that may be zero.
	tierField = "verificationTier"
)

// errorCodes is the vocabulary of errorCode. A party's own codes start with "x-".
var errorCodes = []string{
	"invalid-input", "unauthenticated", "forbidden", "not-found", "conflict", "too-large", "rate-limited",
	"pact-violation", "insufficient-funds", "unavailable", "unreachable", "deadline-exceeded", "canceled",
	"internal", "other",
}

// A field describes one member of a record.
type field struct {
	// name is the one in JSON.
	name     string
	required bool
	// in returns a pointer to the member in a record. The pointer's type says how the member is read and shown.
	in func(*Record) any
	// check is the rule for a string, and nil for any other type.
	check func(string) error
}

// fields is in the order in which people read a record.
var fields = []field{
	{"callId", true, func(r *Record) any { return &r.CallID }, checkName},
	{"parentCallId", false, func(r *Record) any { return &r.ParentCallID }, checkName},
	{"sessionId", false, func(r *Record) any { return &r.SessionID }, checkName},
	{"callerDid", true, func(r *Record) any { return &r.CallerDID }, checkDIDSyntax},
	{"calleeDid", true, func(r *Record) any { return &r.CalleeDID }, checkDIDSyntax},
	{"callerNetworkId", true, func(r *Record) any { return &r.CallerNetworkID }, checkName},
	{"calleeNetworkId", true, func(r *Record) any { return &r.CalleeNetworkID }, checkName},
	{"capability", true, func(r *Record) any { return &r.Capability }, checkName},
	{"capabilityVersion", true, func(r *Record) any { return &r.CapabilityVersion }, checkName},
	{"pactReference", true, func(r *Record) any { return &r.PactReference }, checkHash},
	{"pactVersion", true, func(r *Record) any { return &r.PactVersion }, checkName},
	{"inputHash", true, func(r *Record) any { return &r.InputHash }, checkHash},
	{"outputHash", false, func(r *Record) any { return &r.OutputHash }, checkHash},
	{"payloadStorageRef", true, func(r *Record) any { return &r.PayloadStorageRef }, checkText},
	{"requestSentAt", false, func(r *Record) any { return &r.RequestSentAt }, nil},
	{"requestReceivedAt", false, func(r *Record) any { return &r.RequestReceivedAt }, nil},
	{"responseSentAt", false, func(r *Record) any { return &r.ResponseSentAt }, nil},
	{"responseReceivedAt", false, func(r *Record) any { return &r.ResponseReceivedAt }, nil},
	{"callerSequence", false, func(r *Record) any { return &r.CallerSequence }, nil},
	{"calleeSequence", false, func(r *Record) any { return &r.CalleeSequence }, nil},
	{tierField, true, func(r *Record) any { return &r.VerificationTier }, nil},
	{"attestationFingerprint", true, func(r *Record) any { return &r.AttestationFingerprint }, checkHash},
	{"gatewayVersion", false, func(r *Record) any { return &r.GatewayVersion }, checkName},
	{"status", true, func(r *Record) any { return (*string)(&r.Status) }, checkStatus},
	{"errorCode", false, func(r *Record) any { return &r.ErrorCode }, checkErrorCode},
	{"errorDetail", false, func(r *Record) any { return &r.ErrorDetail }, checkText},
	{"disputeFlag", false, func(r *Record) any { return &r.DisputeFlag }, nil},
	{"extensions", false, func(r *Record) any { return &r.Extensions }, nil},
	{"signingKeyId", true, func(r *Record) any { return &r.SigningKeyID }, checkKeyID},
	{"signedAt", true, func(r *Record) any { return &r.SignedAt }, nil},
	{"signature", true, func(r *Record) any { return &r.Signature }, checkText},
}

// sortedFields is in the order of RFC 8785, which for ASCII names is that of their bytes.
var sortedFields = slices.SortedFunc(slices.Values(fields), func(a, b field) int {
	return strings.Compare(a.name, b.name)
})

// isSignatureField reports whether name is that of signature, signingKeyId or signedAt, which are not signed.
func isSignatureField(name string) bool { return strings.HasPrefix(name, "sign") }

// validate checks the rules between fields.
func (r *Record) validate() error {
	if err := r.checkOneRole(); err != nil {
		return err
	}
	requestField, responseField, sequenceField := "requestSentAt", "responseReceivedAt", "callerSequence"
	if r.Role() == Callee {
		requestField, responseField, sequenceField = "requestReceivedAt", "responseSentAt", "calleeSequence"
	}
	request, response := r.Times()
	hadResponse := r.Status == StatusSuccess || !response.IsZero()
	switch {
	case request.IsZero():
		return fmt.Errorf("%s: missing", requestField)
	case r.Sequence() == 0:
		return fmt.Errorf("%s: missing", sequenceField)
	case r.OutputHash == "" && hadResponse:
		return errors.New("outputHash: missing, though there was a response; for an empty one, hash no bytes")
	case r.OutputHash != "" && response.IsZero():
		return fmt.Errorf("%s: missing, though there is an outputHash", responseField)
	case r.VerificationTier > maxTier:
		return fmt.Errorf("verificationTier: %d is not 0 to %d", r.VerificationTier, maxTier)
	case r.Status == StatusSuccess && r.ErrorCode != "":
		return errors.New("errorCode: not for a call whose status is success")
	case r.Status != StatusSuccess && r.ErrorCode == "":
		return fmt.Errorf("errorCode: missing, though the status is %s", r.Status)
	case r.ParentCallID == r.CallID:
		return errors.New("parentCallId: a call cannot be its own parent")
	}
	return nil
}

// checkOneRole refuses a record that has fields of both sides.
func (r *Record) checkOneRole() error {
	hasCalleeFields := r.CalleeSequence != 0 || !r.RequestReceivedAt.IsZero() || !r.ResponseSentAt.IsZero()
	if r.Role() == Caller && hasCalleeFields {
		return errors.New("requestReceivedAt, responseSentAt and calleeSequence: not for a caller's record")
	}
	// Either of the caller's other two fields would have made the record a caller's.
	if r.Role() == Callee && !r.ResponseReceivedAt.IsZero() {
		return errors.New("responseReceivedAt: not for a callee's record")
	}
	return nil
}

func checkName(s string) error {
	if s == "" || len(s) > maxNameSize || !utf8.ValidString(s) || strings.ContainsFunc(s, unicode.IsControl) {
		return fmt.Errorf("%.40q is not 1 to %d bytes without control characters", s, maxNameSize)
	}
	return nil
}

func checkText(s string) error {
	if len(s) > maxTextSize {
		return fmt.Errorf("longer than %d bytes", maxTextSize)
	}
	return nil
}

func checkHash(s string) error {
	if len(s) != 64 || !consistsOf(s, "0123456789abcdef") {
		return fmt.Errorf("%.80q is not a SHA-256 as 64 lower-case hex digits", s)
	}
	return nil
}

func checkStatus(s string) error {
	if !slices.Contains([]Status{StatusSuccess, StatusError, StatusTimeout, StatusRejected}, Status(s)) {
		return fmt.Errorf("%.40q is not success, error, timeout or rejected", s)
	}
	return nil
}

func checkErrorCode(s string) error {
	if !slices.Contains(errorCodes, s) && !strings.HasPrefix(s, "x-") {
		return fmt.Errorf("%.40q is none of %s; start a code of your own with x-", s, strings.Join(errorCodes, ", "))
	}
	return checkName(s)
}

// isoTime matches the forms of ISO 8601 that RFC 3339 lacks, such as 20260302T1405+02.
var isoTime = regexp.MustCompile(`^(\d{4})-?(\d\d)-?(\d\d)` + // year, month, day
	`[Tt ](\d\d):?(\d\d)` + // hour, minute
	`(?::?(\d\d)([.,]\d+)?)?` + // second, fraction
	`(?:[Zz]|([+-]\d\d)(?::?(\d\d))?)$`) // the zone's hours and minutes

// ParseTime reads an ISO 8601 date and time with a zone, in the extended or the basic format.
func ParseTime(s string) (time.Time, error) {
	t, err := time.Parse(time.RFC3339Nano, s)
	if err != nil {
		t, err = time.Parse(time.RFC3339Nano, asRFC3339(s))
	}
	year := t.UTC().Year()
	if err != nil || year < 1970 || year > 9999 {
		return time.Time{}, fmt.Errorf("%.60q is not an ISO 8601 time since 1970 with a zone, "+
			"such as 2026-03-02T14:05:00Z or 2026-03-02T16:05:00+02:00", s)
	}
	return t, nil
}

// asRFC3339 writes out in full a time that isoTime matches. It returns any other text as it is.
func asRFC3339(s string) string {
	match := isoTime.FindStringSubmatch(s)
	if match == nil {
		return s
	}
	date := strings.Join(match[1:4], "-")
	clock := match[4] + ":" + match[5] + ":" + cmp.Or(match[6], "00") + match[7]
	zone := cmp.Or(match[8], "+00") + ":" + cmp.Or(match[9], "00")
	return date + "T" + clock + zone
}
