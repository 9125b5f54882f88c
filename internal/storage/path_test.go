package storage_test

import (
	"strings"
	"testing"

	"github.com/bobbin-run/bobbin/internal/storage"
)

func TestBadURLsAreExplained(t *testing.T) {
	for text, want := range map[string]string{
		"gs://bucket/x": "use s3://", "s3:///x": "no bucket", "s3://../x": "no bucket",
		"s3://a b/x": "no bucket", "hdfs:///x": "no NameNode",
		"s3://id:hush@bucket/x": "cannot hold credentials", "s3://id:hush/more@bucket/x": "cannot hold credentials",
		"s3://b/\xff": "UTF-8", "s3://b/" + strings.Repeat("x", storage.MaxURL): "at most",
	} {
		if _, err := storage.ParseURL(text); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hush") {
			t.Errorf("%.40q: got %v, want %q", text, err, want)
		}
	}
}

func TestDir(t *testing.T) {
	for path, want := range map[string]string{
		"/": "/", "/a": "/", "/a/b": "/a", "/a://b": "/a:/", "s3://b": "s3://b", "s3://b/k": "s3://b", "s3://b/a//k": "s3://b/a/",
	} {
		if got := storage.Dir(path); got != want {
			t.Errorf("Dir(%q) = %q, want %q", path, got, want)
		}
	}
}

func FuzzURL(f *testing.F) {
	f.Add("s3://bucket/a b%20?#@/..//")
	f.Add("webhdfs://[::1]:9870/x")
	f.Fuzz(func(t *testing.T, text string) {
		u, err := storage.ParseURL(text)
		if err != nil {
			return
		}
		if u.String() != text || !storage.IsURL(text) || storage.Dir(storage.Join(text, "name")) != text {
			t.Errorf("%q does not survive: %+v", text, u)
		}
	})
}
