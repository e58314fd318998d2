package stamp

import (
	"bytes"
	"context"
	"crypto"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"

	tsp "github.com/notaryproject/tspclient-go"

	"github.com/anchorlog/anchorlog/anchor/policy"
	"github.com/anchorlog/anchorlog/internal/httpclient"
)

const (
	requestTimeout = 30 * time.Second
	// maxClockGap is how far an authority's time may be from ours. A token stays in the log for good, so a wild one is kept out.
	maxClockGap = 10 * time.Minute
)

// Request has the authority at address stamp a head. It returns only a stamp that is sound, and answers
// this very request. Whose authority that is, only an auditor's roots can say. A nil client is the default one.
func Request(ctx context.Context, client *http.Client, address string, head policy.Head) (*Stamp, error) {
	request, err := tsp.NewRequest(tsp.RequestOptions{Content: []byte(head.Text()), HashAlgorithm: crypto.SHA256})
	if err != nil {
		return nil, err
	}
	query, err := request.MarshalBinary()
	if err != nil {
		return nil, err
	}
	answer, err := post(ctx, client, address, query)
	if err != nil {
		return nil, err
	}
	var response tsp.Response
	if response.UnmarshalBinary(answer) != nil {
		return nil, errors.New("the answer is no RFC 3161 response; check the authority's URL")
	}
	if err := response.Status.Err(); err != nil {
		return nil, fmt.Errorf("the authority refused: %w", err)
	}
	s := &Stamp{Token: response.TimestampToken.FullBytes, Head: head}
	token, err := s.OpenToken()
	if err != nil {
		return nil, err
	}
	if token.nonce == nil || token.nonce.Cmp(request.Nonce) != 0 {
		return nil, errors.New("the token does not have the request's nonce")
	}
	if time.Since(token.Issued).Abs() > maxClockGap {
		return nil, fmt.Errorf("the token's time, %s, is more than %v from this machine's", token.Issued.Format(time.RFC3339), maxClockGap)
	}
	if err := token.checkSigner(); err != nil {
		return nil, err
	}
	return s, nil
}

// post's errors leave the address out, since it may hold a password.
func post(ctx context.Context, client *http.Client, address string, query []byte) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, address, bytes.NewReader(query))
	if err != nil {
		return nil, errors.New("the authority's URL is malformed")
	}
	request.Header.Set("Content-Type", "application/timestamp-query")
	response, err := httpclient.WithoutRedirects(client).Do(request)
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		err = wrapped.Err
	}
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("the authority answered HTTP %d", response.StatusCode)
	}
	answer, err := io.ReadAll(io.LimitReader(response.Body, maxTokenSize+1))
	if len(answer) > maxTokenSize {
		return nil, fmt.Errorf("the answer is larger than %d bytes", maxTokenSize)
	}
	return answer, err
}
