package a2a

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/anchorlog/anchorlog/internal/callwire"
	"github.com/anchorlog/anchorlog/internal/statedir"
)

const (
	// proofWindow is how far the time in a proof may be from the other side's. A caller's is thus
	// taken during twice that time at most, which is as long as the journal remembers its id.
	proofWindow = 5 * time.Minute

	// Of a longer method or path only the end is signed and recorded, so that a proof fits in a header.
	maxMethodSize = 64
	maxPathSize   = 1024
)

// errUnknownSigner means that a proof is shown to be neither true nor false.
var errUnknownSigner = errors.New("the signer's key is not known")

var errNoProof = errors.New("it has none")

// requestOf describes a request to a URL.
func requestOf(method string, to *url.URL) callwire.Request {
	described := callwire.Request{
		Method: lastBytes(cmp.Or(method, http.MethodGet), maxMethodSize),
		Path:   lastBytes(cmp.Or(to.EscapedPath(), "/"), maxPathSize),
	}
	if to.RawQuery != "" {
		described.QueryHash = hashBytes([]byte(to.RawQuery))
	}
	return described
}

func lastBytes(s string, most int) string { return s[max(0, len(s)-most):] }

// plainPaths makes two paths fit to compare. A gateway may change how they are escaped, and add or drop a slash at the end.
func plainPaths(one, other string) (string, string) {
	plainOne, oneErr := url.PathUnescape(one)
	plainOther, otherErr := url.PathUnescape(other)
	if oneErr == nil && otherErr == nil {
		one, other = plainOne, plainOther
	}
	return strings.TrimSuffix(one, "/"), strings.TrimSuffix(other, "/")
}

// endsWithPath reports whether a path is another with a prefix before it, or with none.
func endsWithPath(path, end string) bool { return strings.HasSuffix(plainPaths(path, end)) }

func isSamePath(one, other string) bool {
	one, other = plainPaths(one, other)
	return one == other
}

// sign returns this side's proof of the call. It has the outcome if the call has ended. The call must have its note.
func (x *exchange) sign() (string, error) {
	rec, r := x.recorder, &x.record
	claims := callwire.Claims{
		CallID:       r.CallID,
		ParentCallID: r.ParentCallID,
		SessionID:    r.SessionID,
		CallerDID:    r.CallerDID,
		CalleeDID:    r.CalleeDID,
		Request:      x.details.Request,
		InputHash:    r.InputHash,
		Time:         time.Now().UTC().Truncate(time.Millisecond),
		Status:       string(r.Status),
		OutputHash:   r.OutputHash,
	}
	if isBeforeItsID(&claims) {
		return "", fmt.Errorf("the call's id is dated more than %v ahead, so check both clocks", proofWindow)
	}
	// The key is read each time, since an install may take a new one. A home need not have any.
	installKey, err := statedir.Of(rec.home, "").ReadKey()
	if err == nil {
		claims.Install = installKey.ID()
	}
	if rec.opts.Document != nil {
		claims.Document = hashBytes(rec.opts.Document.Source)
	}
	kind := callwire.Sent
	if x.role == Callee {
		kind = callwire.Taken
	}
	return callwire.Sign(kind, claims, rec.key, rec.opts.KeyID)
}

// verifyProof checks a proof's signature, and returns the DID document that it took, if any.
func (rec *Recorder) verifyProof(ctx context.Context, proof *callwire.Proof) (*Document, error) {
	if err := cmp.Or(checkKeyID(proof.KeyID), CheckDID(proof.Signer())); err != nil {
		return nil, err
	}
	isWeb := strings.HasPrefix(proof.Signer(), didWeb)
	var doc *Document
	if isWeb {
		var err error
		doc, err = rec.documentOf(ctx, proof)
		if err != nil {
			return nil, fmt.Errorf("%w: %w", errUnknownSigner, err)
		}
	}
	key, err := findKey(proof.KeyID, doc)
	if err != nil && isWeb {
		return nil, fmt.Errorf("%w: %w", errUnknownSigner, err)
	}
	if err != nil || !proof.SignedBy(key) {
		return nil, errors.New("the proof's signature does not fit its content and key")
	}
	return doc, nil
}

// checkFresh refuses a caller's proof that is too old to be told from a replay.
func checkFresh(proof *callwire.Proof) error { return checkSignedSince(proof, time.Now()) }

// checkSignedSince refuses a proof that is not dated between start and now, as far as two clocks can tell.
func checkSignedSince(proof *callwire.Proof, start time.Time) error {
	now := time.Now()
	if start.Sub(proof.Time) >= proofWindow || proof.Time.Sub(now) >= proofWindow {
		return fmt.Errorf("the proof's time is %s, and it is %s here; they must be within %v, so check both clocks",
			proof.Time.UTC().Format(time.RFC3339), now.UTC().Format(time.RFC3339), proofWindow)
	}
	return nil
}

// takeCalleesProof keeps the proof in a response, or says why there is none to keep.
func (x *exchange) takeCalleesProof(ctx context.Context, header http.Header) error {
	compact := header.Get(callwire.Header)
	if compact == "" {
		return errNoProof
	}
	proof, err := callwire.Parse(compact)
	if err != nil {
		return err
	}
	r := &x.record
	isOfThisCall := proof.Kind == callwire.Taken && proof.CallID == r.CallID && proof.CallerDID == r.CallerDID
	if !isOfThisCall || proof.CalleeDID != r.CalleeDID {
		return errors.New("the proof is of another call or callee")
	}
	x.details.OneSided = false
	if proof.Request != x.details.Request || proof.InputHash != r.InputHash {
		return errors.New("the proof is of another request than the one that was sent")
	}
	// With an early date, a callee could claim that its record is in a part of its chain which nobody can show any more.
	if err := checkSignedSince(proof, r.RequestSentAt); err != nil {
		return err
	}
	doc, err := x.recorder.verifyProof(ctx, proof)
	if err != nil {
		return err
	}
	x.keepProof(compact, doc)
	return nil
}

// keepProof puts the other side's verified proof in the record, and has the document that verified it go into the chain.
func (x *exchange) keepProof(compact string, doc *Document) {
	x.details.Proof = compact
	if doc != nil {
		x.noted.Document = hashBytes(doc.Source)
		x.noted.blobs[x.noted.Document] = doc.Source
	}
}
