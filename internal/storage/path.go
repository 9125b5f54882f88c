package storage

import (
	"fmt"
	"strings"
	"unicode/utf8"
)

// The kinds of remote storage.
const (
	S3   = "s3"
	HDFS = "hdfs"
)

// MaxURL bounds a URL, in bytes.
const MaxURL = 4096

var kinds = map[string]string{"s3": S3, "s3a": S3, "s3n": S3, "hdfs": HDFS, "webhdfs": HDFS, "swebhdfs": HDFS}

// A URL names a remote file or folder. As in Hadoop and the AWS tools, its path
// is literal: %, ? and # are characters of a name.
type URL struct {
	Scheme string
	Host   string // a bucket, or a NameNode with or without a port
	Path   string // empty, or starting with a slash
}

// IsURL reports whether a path is meant as a URL, valid or not.
func IsURL(path string) bool {
	scheme, _, found := strings.Cut(path, "://")
	return found && scheme != "" && !strings.Contains(scheme, "/")
}

// ParseURL splits a URL, and changes nothing in it.
func ParseURL(text string) (URL, error) {
	scheme, rest, _ := strings.Cut(text, "://")
	host, _, _ := strings.Cut(rest, "/")
	u := URL{scheme, host, rest[len(host):]}
	// An S3 secret may hold a slash, which puts the @ of ID:SECRET@BUCKET into the path.
	splitSecret := u.Kind() == S3 && strings.Contains(host, ":") && strings.Contains(rest, "@")
	switch {
	case strings.Contains(host, "@") || splitSecret: // This is first, since the other messages repeat the URL.
		return URL{}, fmt.Errorf("a %.20s:// URL cannot hold credentials: store them with `bobbin storage login`", scheme)
	case u.Kind() == "":
		return URL{}, fmt.Errorf("%.200q is not a URL that Bobbin reads: use s3://, hdfs://, webhdfs:// or a plain path", text)
	case len(text) > MaxURL || !utf8.ValidString(text) || strings.ContainsRune(text, 0):
		return URL{}, fmt.Errorf("the URL %.200q must be UTF-8 text of at most %d bytes", text, MaxURL)
	case u.Kind() == S3 && (!validHost(host) || strings.ContainsAny(host, ":[]")):
		return URL{}, fmt.Errorf("%.200q names no bucket: write it as s3://BUCKET/KEY", text)
	case !validHost(host):
		return URL{}, fmt.Errorf("%.200q names no NameNode: write it as hdfs://NAMENODE/PATH", text)
	}
	return u, nil
}

func validHost(host string) bool {
	const allowed = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_.:[]"
	return host != "" && host[0] != '.' && len(host) <= 255 && strings.Trim(host, allowed) == ""
}

// Kind is [S3] or [HDFS].
func (u URL) Kind() string { return kinds[u.Scheme] }

func (u URL) String() string { return u.Scheme + "://" + u.Host + u.Path }

// Within reports whether u is root or lies below it. Some servers resolve "."
// and "..", even between backslashes, so a path with those below root is not within it.
func (u URL) Within(root URL) bool {
	rest, found := strings.CutPrefix(u.Path, root.Path)
	sameServer := u.Scheme == root.Scheme && u.Host == root.Host
	wholeNames := rest == "" || rest[0] == '/' // /a-b is not within /a
	if !sameServer || !found || !wholeNames {
		return false
	}
	rest = strings.ReplaceAll(rest, `\`, "/") + "/"
	return !strings.Contains(rest, "/../") && !strings.Contains(rest, "/./")
}

// Join appends a name to a folder's path. Unlike [path.Join] it cleans
// nothing, since "a//b" and "a/b" are different keys in a bucket.
func Join(dir, name string) string {
	if dir == "/" {
		return dir + name
	}
	return dir + "/" + name
}

// Dir returns the folder that holds a path. A root is its own folder.
func Dir(path string) string {
	i := strings.LastIndexByte(path, '/')
	if IsURL(path) && i < strings.Index(path, "://")+len("://") {
		return path
	}
	return path[:max(i, 1)]
}

// Base returns the last name in a path.
func Base(path string) string { return path[strings.LastIndexByte(path, '/')+1:] }
