package s3

import (
	"cmp"
	"encoding/hex"
	"encoding/xml"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/aws/smithy-go/aws-http-auth/credentials"
	"github.com/aws/smithy-go/aws-http-auth/sigv4"
	v4 "github.com/aws/smithy-go/aws-http-auth/v4"

	"github.com/bobbin-run/bobbin/internal/storage/remote"
)

const hashHeader = "X-Amz-Content-Sha256"

// A Key is a credential. With the zero Key, requests go unsigned.
type Key struct{ ID, Secret, SessionToken string }

// A Server is the transport that signs an [FS]'s requests and sends them to an
// endpoint. It follows no redirect, and turns every refusal into a [remote.Error].
type Server struct {
	URL          *url.URL
	Region       string
	VirtualHosts bool // the bucket goes in the host's name, not in the path
	Key          Key
	// Advice says how to give a key, for when access is denied without one.
	Advice    string
	Transport http.RoundTripper
}

// RoundTrip passes on only the headers that an FS sets.
func (s Server) RoundTrip(in *http.Request) (*http.Response, error) {
	subject, err := remote.Subject(in)
	if err != nil {
		return nil, remote.Refusef("%v", err)
	}
	target := *s.URL
	if s.VirtualHosts {
		target.Host, target.Path = subject.Host+"."+target.Host, cmp.Or(subject.Path, "/")
	} else {
		target.Path = strings.TrimSuffix(target.Path, "/") + "/" + subject.Host + subject.Path
	}
	target.RawPath, target.RawQuery = remote.Escape(target.Path), strings.ReplaceAll(in.URL.Query().Encode(), "+", "%20")
	out := (&http.Request{Method: in.Method, URL: &target, Header: http.Header{}, ContentLength: in.ContentLength}).WithContext(in.Context())
	if in.ContentLength != 0 {
		out.Body = in.Body
	}
	for _, name := range []string{"Range", "If-None-Match", MarkHeader} {
		if value := in.Header.Get(name); value != "" {
			out.Header.Set(name, value)
		}
	}
	if err := s.sign(out, in.Header.Get(hashHeader)); err != nil {
		return nil, remote.Refusef("sign the request: %v", err)
	}
	response, err := remote.Send(s.Transport, out)
	if err != nil || response.StatusCode < http.StatusMultipleChoices {
		return response, err
	}
	defer response.Body.Close()
	return nil, s.refusal(response)
}

// sign covers the body's hash too, so the server rejects a body that was damaged on the way.
func (s Server) sign(r *http.Request, bodyHash string) error {
	hash, err := hex.DecodeString(bodyHash)
	if err != nil || s.Key == (Key{}) {
		return err
	}
	return sigv4.New().SignRequest(&sigv4.SignRequestInput{
		Request: r, PayloadHash: hash, Service: "s3", Region: cmp.Or(s.Region, "us-east-1"),
		Credentials: credentials.Credentials{AccessKeyID: s.Key.ID, SecretAccessKey: s.Key.Secret, SessionToken: s.Key.SessionToken},
	}, func(o *v4.SignerOptions) { o.DisableDoublePathEscape, o.AddPayloadHashHeader = true, true })
}

// A fault is the part of an error document that is safe to pass on. The rest
// may repeat the request, session token and all.
type fault struct {
	XMLName       xml.Name `xml:"Error"`
	Code, Message string
}

func decodeFault(data []byte) (f fault) {
	if xml.Unmarshal(data, &f) != nil {
		return fault{}
	}
	return f
}

func (f fault) asError(status int) *remote.Error {
	switch f.Code {
	case "NoSuchUpload":
		status = http.StatusNotFound
	case "PreconditionFailed":
		status = http.StatusPreconditionFailed
	case "NoSuchBucket": // not a missing file, which may be good news
		status = http.StatusGone
	case "RequestTimeout", "OperationAborted", "ConditionalRequestConflict":
		status = http.StatusRequestTimeout
	}
	return &remote.Error{Status: status, Code: f.Code, Message: f.Message}
}

func (s Server) refusal(response *http.Response) error {
	data, _ := remote.ReadAnswer(response.Body) // The status will do without it.
	e := decodeFault(data).asError(response.StatusCode)
	switch region := response.Header.Get("X-Amz-Bucket-Region"); {
	case e.Status <= http.StatusBadRequest && region != "" && region != s.Region:
		e.Message = "the bucket is in the region " + region + ", and the endpoint is not"
	case e.Status == http.StatusForbidden && s.Key == (Key{}):
		e.Message = "access is denied without credentials: " + s.Advice
	}
	return e
}

// Needs returns the access that a request takes. It refuses any that an [FS]
// would not make, since a parameter can turn a write into a change of rights.
func Needs(r *http.Request, path string) ([]remote.Need, error) {
	query := r.URL.Query()
	names := slices.Sorted(maps.Keys(query))
	if r.Method == http.MethodGet && path == "" && slices.Equal(query["list-type"], []string{"2"}) && len(query["prefix"]) == 1 {
		other := func(name string) bool {
			return !slices.Contains([]string{"list-type", "prefix", "delimiter", "max-keys", "encoding-type", "continuation-token"}, name)
		}
		if folder, whole := strings.CutSuffix("/"+query.Get("prefix"), "/"); whole && !slices.ContainsFunc(names, other) {
			return []remote.Need{{Path: folder, Access: remote.Read}}, nil
		}
	}
	operation := strings.Join(append([]string{r.Method}, names...), " ")
	if access, known := operations[operation]; known && strings.Trim(path, "/") != "" {
		return []remote.Need{{Path: path, Access: access}}, nil
	}
	return nil, remote.Refusef("%.100q is not among the S3 requests that a container may make", operation)
}

// operations on an object, by their method and the names of their parameters.
var operations = map[string]remote.Access{
	"GET":                     remote.Read,
	"HEAD":                    remote.Read,
	"POST uploads":            remote.Upload,
	"PUT partNumber uploadId": remote.Upload,
	"DELETE uploadId":         remote.Upload,
	"POST uploadId":           remote.Write,
	"PUT":                     remote.Write,
	"DELETE":                  remote.Write,
}
