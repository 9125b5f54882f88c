package s3test

import (
	"bytes"
	"crypto/md5"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
)

// A Bucket puts the rules and habits of some real buckets in front of a [Server].
type Bucket struct {
	*Server
	// ObjectLock refuses data that comes without the right checksum.
	ObjectLock bool
	// Encryption and KMSKey are the headers that its policy requires on new objects.
	Encryption, KMSKey string
	// RequesterPays refuses requests that do not accept the charges.
	RequesterPays bool
	// EmptyPages sends an empty page before each page of objects, as after many deletions.
	EmptyPages bool
}

func (b Bucket) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body) // A short one fails its checksum.
	r.Body = io.NopCloser(bytes.NewReader(body))
	checksum := md5.Sum(body)
	query := r.URL.Query()
	newObject := r.Method == http.MethodPut && !query.Has("uploadId") || r.Method == http.MethodPost && query.Has("uploads")
	encryption, key := r.Header.Get("X-Amz-Server-Side-Encryption"), r.Header.Get("X-Amz-Server-Side-Encryption-Aws-Kms-Key-Id")
	switch {
	case b.RequesterPays && r.Header.Get("X-Amz-Request-Payer") != "requester",
		newObject && (encryption != b.Encryption || key != b.KMSKey):
		Fault(w, http.StatusForbidden, "AccessDenied")
	case !newObject && encryption+key != "":
		Fault(w, http.StatusBadRequest, "InvalidArgument")
	case b.ObjectLock && r.Method == http.MethodPut && r.Header.Get("Content-Md5") != base64.StdEncoding.EncodeToString(checksum[:]):
		Fault(w, http.StatusBadRequest, "InvalidRequest")
	case b.EmptyPages && query.Has("list-type"):
		b.listWithGaps(w, r, query)
	default:
		b.Server.ServeHTTP(w, r)
	}
}

func (b Bucket) listWithGaps(w http.ResponseWriter, r *http.Request, query url.Values) {
	const afterGap = "after-gap:"
	token, gapSent := strings.CutPrefix(query.Get("continuation-token"), afterGap)
	if !gapSent {
		fmt.Fprint(w, "<ListBucketResult><IsTruncated>true</IsTruncated>")
		fmt.Fprintf(w, "<NextContinuationToken>%s</NextContinuationToken></ListBucketResult>", afterGap+token)
		return
	}
	query.Set("continuation-token", token)
	r = r.Clone(r.Context())
	r.URL.RawQuery = query.Encode()
	b.Server.ServeHTTP(w, r)
}
