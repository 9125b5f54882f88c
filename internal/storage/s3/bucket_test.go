package s3_test

import (
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/bobbin-run/bobbin/internal/storage"
	"github.com/bobbin-run/bobbin/internal/storage/s3"
	"github.com/bobbin-run/bobbin/internal/storage/s3/s3test"
	"github.com/bobbin-run/bobbin/internal/storage/storagetest"
)

func TestABucketWithEveryRuleConforms(t *testing.T) {
	s := server(storagetest.Direct(s3test.Bucket{
		Server: &s3test.Server{}, ObjectLock: true, RequesterPays: true, EmptyPages: true, Encryption: "aws:kms", KMSKey: "alias/lake",
	}))
	s.RequesterPays, s.Encryption, s.KMSKey = true, "aws:kms", "alias/lake"
	files := s3.New(t.Context(), s)
	storagetest.Run(t, storagetest.Store{FS: files, Publisher: files.Publisher(), Root: "s3://bucket/root"})
}

func TestAnEmptyPageDoesNotMakeOthersDataLookLikeAFreeOutput(t *testing.T) {
	s := storeOn(t.Context(), storagetest.Direct(s3test.Bucket{Server: &s3test.Server{}, EmptyPages: true}))
	theirs := map[string]string{"out/thesis.txt": "years of work"}
	storagetest.Put(t, s.FS, s.Root, theirs)
	for _, overwrite := range []bool{false, true} {
		if _, err := s.Job("master", overwrite).Begin(); err == nil {
			t.Errorf("overwrite %v: the job could begin", overwrite)
		}
	}
	storagetest.Expect(t, s.FS, s.Root, theirs)
}

func TestAListingThatNeverEndsIsGivenUp(t *testing.T) {
	for want, period := range map[string]int{"no way to go on": 3, "empty pages": 1 << 30} {
		sent := 0
		_, err := storeOn(t.Context(), storagetest.Direct(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			sent++
			fmt.Fprint(w, "<ListBucketResult><IsTruncated>true</IsTruncated>")
			fmt.Fprintf(w, "<NextContinuationToken>%d</NextContinuationToken></ListBucketResult>", sent%period)
		}))).FS.Stat("s3://bucket")
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("after %d pages: got %v, want %q", sent, err, want)
		}
	}
}

var advice = s3.Advice{Key: "log in", Region: "set the region", Encryption: "set encryption", RequesterPays: "agree to pay"}

func TestABucketsRuleIsNamedWhenItRefuses(t *testing.T) {
	for want, bucket := range map[string]s3test.Bucket{
		advice.Encryption:    {Encryption: "AES256"},
		advice.RequesterPays: {RequesterPays: true},
	} {
		bucket.Server = &s3test.Server{}
		s := server(storagetest.Direct(bucket))
		s.Advice = advice
		files := s3.New(t.Context(), s)
		_, err := storagetest.Store{Publisher: files.Publisher(), Root: "s3://bucket"}.Job("master", false).Begin()
		if !errors.Is(err, fs.ErrPermission) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestARefusalSaysWhyWhateverTheRequest(t *testing.T) {
	const wrongRegion = "in the region eu-west-3, and the endpoint in us-east-1: set the region"
	for _, c := range []struct {
		status           int
		document, region string
		want             string
	}{
		{400, "<Code>ExpiredToken</Code>", "us-east-1", "the session token has expired: get a new one and log in"},
		{400, "<Code>InvalidToken</Code><Message>not session</Message>", "", "InvalidToken: not (the token)"},
		{403, "<Code>RequestTimeTooSkewed</Code>", "", "clock is 20m0s from the server's"},
		{403, "<Code>InvalidAccessKeyId</Code>", "", "InvalidAccessKeyId"},
		{400, "<Code>AuthorizationHeaderMalformed</Code><Region>eu-west-3</Region>", "", wrongRegion},
		{400, "<Code>IllegalLocationConstraintException</Code>", "eu-west-3", wrongRegion},
		{301, "<Code>PermanentRedirect</Code>", "eu-west-3", wrongRegion},
	} {
		synctest.Test(t, func(t *testing.T) {
			s := server(storagetest.Direct(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				w.Header().Set("Date", time.Now().Add(20*time.Minute).UTC().Format(http.TimeFormat))
				w.Header().Set("X-Amz-Bucket-Region", c.region)
				w.WriteHeader(c.status)
				if r.Method != http.MethodHead {
					fmt.Fprint(w, "<Error>", c.document, "</Error>")
				}
			})))
			s.Advice = advice
			files := s3.New(t.Context(), s)
			_, statErr := files.Stat("s3://bucket/x")
			_, listErr := files.List("s3://bucket/x")
			for _, err := range []error{statErr, listErr, storage.WriteFile(files, "s3://bucket/x", nil), files.Remove("s3://bucket/x")} {
				if err == nil || !strings.Contains(err.Error(), c.want) {
					t.Errorf("got %v, want %q", err, c.want)
				}
			}
		})
	}
}
