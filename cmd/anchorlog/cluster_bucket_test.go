//go:build unix

package main

import (
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/sts"
	"github.com/transparency-dev/tessera/api/layout"
)

// Amazon S3 answers 409 to a conditional write that meets another. MinIO never does, so a proxy stands in.
func TestClusterRetriesConflictingWrites(t *testing.T) {
	r := newClusterRig(t)
	const conflict = "<Error><Code>ConditionalRequestConflict</Code><Message>Try again.</Message></Error>"
	var mu sync.Mutex
	conflicted := map[string]string{} // by path, the id of the SDK's call that got the 409
	var retried []string              // the paths for which that same call came back
	store := r.proxy(func(req *http.Request) (*http.Response, error) {
		path, call := req.URL.Path, req.Header.Get("Amz-Sdk-Invocation-Id")
		isConditional := req.Header.Get("If-Match") != "" || req.Header.Get("If-None-Match") != ""
		mu.Lock()
		isFirst := isConditional && conflicted[path] == ""
		if isFirst {
			conflicted[path] = call
		} else if conflicted[path] == call {
			retried = append(retried, path)
		}
		mu.Unlock()
		if isFirst {
			return &http.Response{StatusCode: http.StatusConflict, Body: io.NopCloser(strings.NewReader(conflict))}, nil
		}
		return http.DefaultTransport.RoundTrip(req)
	})
	r.initLog("--s3", store+"/main", "--mysql", r.dsn)
	f := r.fronts[0]
	f.start()
	r.crowd(f, 1)
	r.audit(f.client)

	mu.Lock()
	defer mu.Unlock()
	// We write the claim, and Tessera the rest.
	for _, prefix := range []string{"anchorlog.json", "checkpoint", "tile/0/", "tile/entries/"} {
		if !slices.ContainsFunc(retried, func(path string) bool { return strings.HasPrefix(path, "/main/"+prefix) }) {
			t.Errorf("no write of %s was retried, only of %q", prefix, retried)
		}
	}
}

// credentialsThatCannotDelete returns the environment for an account that may do all else that the log needs.
func (r *clusterRig) credentialsThatCannotDelete() []string {
	root := r.S3.Options()
	tokens := sts.New(sts.Options{Region: root.Region, BaseEndpoint: root.BaseEndpoint, Credentials: root.Credentials})
	role, err := tokens.AssumeRole(r.Context(), &sts.AssumeRoleInput{
		RoleArn:         new("arn:minio:iam:::role/unused"),
		RoleSessionName: new("log"),
		Policy: new(`{"Version": "2012-10-17", "Statement": [{"Effect": "Allow",
			"Action": ["s3:ListBucket", "s3:GetObject", "s3:PutObject"], "Resource": ["arn:aws:s3:::main", "arn:aws:s3:::main/*"]}]}`),
	})
	r.ok(err)
	return []string{
		"AWS_ACCESS_KEY_ID=" + *role.Credentials.AccessKeyId,
		"AWS_SECRET_ACCESS_KEY=" + *role.Credentials.SecretAccessKey,
		"AWS_SESSION_TOKEN=" + *role.Credentials.SessionToken,
	}
}

func TestClusterNoticesThatItMayNotDelete(t *testing.T) {
	const warning = "cannot delete from the bucket"
	r := newClusterRig(t)
	allowed := r.env
	r.env = slices.Concat(allowed, r.credentialsThatCannotDelete())
	r.run(0, warning, "log", "init", "front0", "--origin", clusterOrigin, "--url", r.url, "--s3", r.bucket, "--mysql", r.dsn)
	r.initLog()
	f := r.fronts[0]
	f.start()
	f.awaitReady()
	if !strings.Contains(f.output(), warning) || !strings.Contains(f.output(), "s3:DeleteObject") {
		t.Error("the log did not warn at its start")
	}

	// The log works all the same, and does not take a refused delete for done.
	r.crowd(f, layout.EntryBundleWidth)
	r.await("garbage collection has failed", func() bool { return strings.Contains(f.output(), "GarbageCollect failed") })
	partialBundles := func() []string { return r.keys(clusterName, "tile/entries/000.p/") }
	if len(partialBundles()) == 0 {
		t.Fatal("nothing is left to delete")
	}

	r.ok(f.stop())
	r.env = allowed
	f.start()
	r.await("what was left is deleted", func() bool { return len(partialBundles()) == 0 })
	if strings.Contains(f.output(), warning) {
		t.Error("the log warned although it may delete")
	}
}
