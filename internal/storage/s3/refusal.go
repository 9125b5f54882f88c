package s3

import (
	"cmp"
	"encoding/xml"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/bobbin-run/bobbin/internal/storage/remote"
)

// Advice tells a user how to change each of a [Server]'s settings. An error ends with the one that may help.
type Advice struct{ Key, Region, Encryption, RequesterPays string }

// A fault is the part of an error document that is safe to pass on. The rest
// may repeat the request, session token and all.
type fault struct {
	XMLName       xml.Name `xml:"Error"`
	Code, Message string
	Region        string // the bucket's, if the request was signed for another
}

func decodeFault(data []byte) (f fault) {
	if xml.Unmarshal(data, &f) != nil {
		return fault{}
	}
	return f
}

// statuses corrects S3's status where it would mislead a caller, or where servers differ.
var statuses = map[string]int{
	"NoSuchUpload":               http.StatusNotFound,
	"PreconditionFailed":         http.StatusPreconditionFailed,
	"NoSuchBucket":               http.StatusGone, // not to be taken for a file that does not exist
	"RequestTimeout":             http.StatusRequestTimeout,
	"OperationAborted":           http.StatusRequestTimeout,
	"ConditionalRequestConflict": http.StatusRequestTimeout,
}

func (f fault) asError(status int) *remote.Error {
	return &remote.Error{Status: cmp.Or(statuses[f.Code], status), Code: f.Code, Message: f.Message}
}

// regionCodes are those with which S3 refuses a request for a bucket in another region.
var regionCodes = []string{"PermanentRedirect", "AuthorizationHeaderMalformed", "IllegalLocationConstraintException"}

// refusal says why the server refused r, and what the user can do about it.
func (s Server) refusal(r *http.Request, response *http.Response) error {
	data, _ := remote.ReadAnswer(response.Body) // The status will do without it.
	f := decodeFault(data)
	e := f.asError(response.StatusCode)
	if s.Key.SessionToken != "" {
		e.Message = strings.ReplaceAll(e.Message, s.Key.SessionToken, "(the token)")
	}
	region := cmp.Or(response.Header.Get("X-Amz-Bucket-Region"), f.Region, s.region())
	misdirected := response.StatusCode < http.StatusBadRequest || slices.Contains(regionCodes, f.Code)
	switch {
	case misdirected && region != s.region():
		e.Message = fmt.Sprintf("the bucket is in the region %.40s, and the endpoint in %s: %s", region, s.region(), s.Advice.Region)
	case f.Code == "ExpiredToken" || f.Code == "TokenRefreshRequired":
		e.Message = "the session token has expired: get a new one and " + s.Advice.Key
	case f.Code == "RequestTimeTooSkewed":
		e.Message = describeSkew(response.Header.Get("Date"))
	case e.Status == http.StatusForbidden && s.Key == (Key{}):
		e.Message = "access is denied without credentials: " + s.Advice.Key
	case f.Code == "AccessDenied":
		e.Message += s.otherCauses(r)
	}
	return e
}

// otherCauses names the settings that r may lack. S3 refuses such a request just as it does one without the right.
func (s Server) otherCauses(r *http.Request) string {
	var causes []string
	if startsObject(r) && s.Encryption == "" {
		causes = append(causes, "if the bucket requires an encryption header, "+s.Advice.Encryption)
	}
	if !s.RequesterPays {
		causes = append(causes, "if the bucket makes the requester pay, "+s.Advice.RequesterPays)
	}
	if causes == nil {
		return ""
	}
	return " (" + strings.Join(causes, "; ") + ")"
}

func describeSkew(serverDate string) string {
	const advice = "set the clock of the machine that runs the job"
	serverTime, err := http.ParseTime(serverDate)
	if err != nil {
		return "the node's clock is too far from the server's: " + advice
	}
	return fmt.Sprintf("the node's clock is %v from the server's: %s", time.Since(serverTime).Abs().Truncate(time.Second), advice)
}

// unexplained reports whether err is a bare status that has many causes, such
// as an expired token, a skewed clock, a wrong region or a missing right.
func unexplained(err error) bool {
	e, ok := errors.AsType[*remote.Error](err)
	return ok && e.Code == "" && e.Message == "" && (e.Status == http.StatusBadRequest || e.Status == http.StatusForbidden)
}

// explainHead returns a better error than refused, if there is one. The answer
// to a HEAD has no body, so it asks for the object's first byte, which takes the
// same rights and is refused with an error document.
func (s Server) explainHead(head *http.Request, refused error) error {
	get := head.Clone(head.Context())
	get.Method = http.MethodGet
	get.Header.Set("Range", "bytes=0-0")
	response, err := s.send(get)
	if err == nil {
		response.Body.Close()
	}
	if remote.Status(err) == remote.Status(refused) {
		return err
	}
	return refused
}
