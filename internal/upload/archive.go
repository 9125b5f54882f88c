package upload

import (
	"archive/tar"
	"archive/zip"
	"bufio"
	"bytes"
	"compress/flate"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/bobbin-run/bobbin/internal/resource"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

// Bounds on a tar, beside those on a folder.
const (
	maxTarNames   = 32 * resource.MiB // all together, since the zip's index is held in memory
	maxTarHeaders = 1 * resource.GiB  // with padding, and whatever follows the last entry
)

// UploadArchive is [File.Upload] for a zip or a tar, which a launch brings as
// the folder that it holds. Nodes unpack only zips, so a tar is made into one.
func (f File) UploadArchive(ctx context.Context, to Uploader) (*pb.File, error) {
	info, err := os.Stat(f.Source)
	if err != nil || !info.Mode().IsRegular() {
		return f.Upload(ctx, to)
	}
	file := &pb.File{Path: f.place(true), Archive: true}
	if err := checkName(file.GetPath()); err != nil {
		return nil, err
	}
	source, err := os.Open(f.Source)
	if err != nil {
		return nil, err
	}
	defer source.Close()
	content := bufio.NewReader(source)
	head, _ := content.Peek(512) // The next read returns the same error.
	const magicAt = 257
	if gzipped := bytes.HasPrefix(head, []byte("\x1f\x8b")); gzipped || bytes.HasPrefix(head[min(magicAt, len(head)):], []byte("ustar")) {
		file.Digest, err = uploadPacked(ctx, to, func(p *packer) error { return p.tar(ctx, content, gzipped) })
	} else if _, err = zip.NewReader(source, info.Size()); err != nil && !errors.Is(err, zip.ErrInsecurePath) { // A node judges the names.
		err = errors.New("it is not a zip, jar, tar, tar.gz or tgz archive, or is cut short")
	} else {
		file.Digest, err = to.Upload(ctx, source, info.Size())
	}
	return file, err
}

// tar packs what a tar holds.
func (p *packer) tar(ctx context.Context, from io.Reader, gzipped bool) (err error) {
	if gzipped {
		if from, err = gzip.NewReader(from); err != nil {
			return damaged(err)
		}
		p.method = zip.Deflate
	}
	metered := &tarStream{ctx: ctx, from: from, packer: p}
	entries, names := tar.NewReader(metered), resource.Bytes(0)
	for {
		header, err := entries.Next()
		if errors.Is(err, io.EOF) {
			_, err = io.Copy(io.Discard, metered) // gzip's checksum comes last
			return damaged(err)
		} else if err != nil && !errors.Is(err, tar.ErrInsecurePath) { // Names are checked below, with better words.
			return damaged(err)
		}
		names += resource.Bytes(len(header.Name))
		if names > maxTarNames {
			return fmt.Errorf("its list of files is larger than the limit of %v", maxTarNames)
		}
		if err := p.tarEntry(header, entries); err != nil {
			return damaged(err)
		}
	}
}

func (p *packer) tarEntry(header *tar.Header, content io.Reader) error {
	name := path.Clean(header.Name)
	p.entries++
	switch {
	case p.entries > maxFolderEntries:
		return errTooManyEntries
	case header.Typeflag == tar.TypeXGlobalHeader: // as git archive writes
		return nil
	case !filepath.IsLocal(header.Name):
		return fmt.Errorf("its entry %.200q is not a place inside its folder", header.Name)
	case header.Typeflag == tar.TypeDir:
		_, err := p.add(name+"/", fs.ModeDir|0o755)
		return err
	case header.Typeflag == tar.TypeSymlink, header.Typeflag == tar.TypeLink:
		return fmt.Errorf("its entry %.200q is a link; pack the file itself, as tar --dereference --hard-dereference does", header.Name)
	case header.Typeflag != tar.TypeReg && header.Typeflag != tar.TypeGNUSparse, strings.HasSuffix(header.Name, "/"):
		return fmt.Errorf("its entry %.200q is neither a regular file nor a folder", header.Name)
	}
	return p.content(name, header.FileInfo(), content)
}

// damaged explains the errors that mean bad data, and returns others as they are.
func damaged(err error) error {
	_, corrupt := errors.AsType[flate.CorruptInputError](err)
	switch {
	case errors.Is(err, io.ErrUnexpectedEOF):
		return errors.New("it is cut short, or holds no tar archive")
	case corrupt, errors.Is(err, gzip.ErrChecksum), errors.Is(err, gzip.ErrHeader), errors.Is(err, tar.ErrHeader):
		return fmt.Errorf("it is damaged, or holds no tar archive: %w", err)
	}
	return err
}

// A tarStream fails when its context ends, or when its headers and padding pass maxTarHeaders.
type tarStream struct {
	ctx    context.Context
	from   io.Reader
	packer *packer
	read   resource.Bytes
}

func (s *tarStream) Read(p []byte) (int, error) {
	if s.ctx.Err() != nil {
		return 0, context.Cause(s.ctx)
	}
	if s.read > s.packer.bytes+maxTarHeaders {
		return 0, fmt.Errorf("it holds more than the limit of %v beside its files", maxTarHeaders)
	}
	n, err := s.from.Read(p)
	s.read += resource.Bytes(n)
	return n, err
}
