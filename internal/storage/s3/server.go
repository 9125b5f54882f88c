package s3

import (
	"cmp"
	"encoding/hex"
	"net/http"
	"net/url"
	"strings"

	"github.com/aws/smithy-go/aws-http-auth/credentials"
	"github.com/aws/smithy-go/aws-http-auth/sigv4"
	v4 "github.com/aws/smithy-go/aws-http-auth/v4"

	"github.com/bobbin-run/bobbin/internal/storage"
	"github.com/bobbin-run/bobbin/internal/storage/remote"
)

// DefaultRegion is the region of a [Server] that names none.
const DefaultRegion = "us-east-1"

const (
	hashHeader = "X-Amz-Content-Sha256"
	md5Header  = "Content-Md5"
)

// passedOn are the headers that an [FS] sets. Any other could change what a
// request means, as X-Amz-Copy-Source does.
var passedOn = []string{"Range", "If-None-Match", md5Header, MarkHeader}

// A Key is a credential. With the zero Key, requests go unsigned.
type Key struct{ ID, Secret, SessionToken string }

// A Server is the transport that signs an [FS]'s requests and sends them to an
// endpoint. It follows no redirect, and turns every refusal into a [remote.Error].
type Server struct {
	URL          *url.URL
	Region       string
	VirtualHosts bool // the bucket goes in the host's name, not in the path
	// Encryption is how S3 is asked to encrypt new objects, such as AES256 or
	// aws:kms, and KMSKey the key for the latter. Unset, the bucket decides.
	Encryption, KMSKey string
	// RequesterPays accepts the charges of buckets whose owners pass them on.
	RequesterPays bool

	Key       Key
	Advice    Advice
	Transport http.RoundTripper
}

// RoundTrip makes one request, and a second if that is the only way to learn why the first was refused.
func (s Server) RoundTrip(in *http.Request) (*http.Response, error) {
	response, err := s.send(in)
	if in.Method == http.MethodHead && unexplained(err) {
		return nil, s.explainHead(in, err)
	}
	return response, err
}

func (s Server) send(in *http.Request) (*http.Response, error) {
	subject, err := remote.Subject(in)
	if err != nil {
		return nil, remote.Refusef("%v", err)
	}
	out := &http.Request{
		Method: in.Method, URL: s.address(subject, in.URL.Query()), Header: s.header(in), ContentLength: in.ContentLength,
	}
	out = out.WithContext(in.Context())
	if in.ContentLength != 0 {
		out.Body = in.Body
	}
	if err := s.sign(out, in.Header.Get(hashHeader)); err != nil {
		return nil, remote.Refusef("sign the request: %v", err)
	}
	response, err := remote.Send(s.Transport, out)
	if err != nil || response.StatusCode < http.StatusMultipleChoices {
		return response, err
	}
	defer response.Body.Close()
	return nil, s.refusal(in, response)
}

func (s Server) region() string { return cmp.Or(s.Region, DefaultRegion) }

// address returns the URL on the endpoint, escaped in the one form that the signature takes.
func (s Server) address(subject storage.URL, query url.Values) *url.URL {
	target := *s.URL
	if s.VirtualHosts {
		target.Host, target.Path = subject.Host+"."+target.Host, cmp.Or(subject.Path, "/")
	} else {
		target.Path = strings.TrimSuffix(target.Path, "/") + "/" + subject.Host + subject.Path
	}
	target.RawPath = remote.Escape(target.Path)
	target.RawQuery = strings.ReplaceAll(query.Encode(), "+", "%20")
	return &target
}

func (s Server) header(in *http.Request) http.Header {
	header := http.Header{}
	set := func(name, value string) {
		if value != "" {
			header.Set(name, value)
		}
	}
	for _, name := range passedOn {
		set(name, in.Header.Get(name))
	}
	if s.RequesterPays {
		set("X-Amz-Request-Payer", "requester")
	}
	if startsObject(in) { // S3 refuses these headers on reads and on parts.
		set("X-Amz-Server-Side-Encryption", s.Encryption)
		set("X-Amz-Server-Side-Encryption-Aws-Kms-Key-Id", s.KMSKey)
	}
	return header
}

// startsObject reports whether r is a PutObject or a CreateMultipartUpload.
func startsObject(r *http.Request) bool {
	query := r.URL.Query()
	return r.Method == http.MethodPut && len(query) == 0 || r.Method == http.MethodPost && query.Has("uploads")
}

// sign covers the body's hash too, so the server rejects a body that was damaged on the way.
func (s Server) sign(r *http.Request, bodyHash string) error {
	hash, err := hex.DecodeString(bodyHash)
	if err != nil || s.Key == (Key{}) {
		return err
	}
	key := credentials.Credentials{AccessKeyID: s.Key.ID, SecretAccessKey: s.Key.Secret, SessionToken: s.Key.SessionToken}
	input := &sigv4.SignRequestInput{Request: r, PayloadHash: hash, Service: "s3", Region: s.region(), Credentials: key}
	return sigv4.New().SignRequest(input, func(o *v4.SignerOptions) {
		o.DisableDoublePathEscape, o.AddPayloadHashHeader = true, true
	})
}
