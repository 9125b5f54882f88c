package main

import (
	"bytes"
	"crypto/md5"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
)

const control = `Package: bobbin
Version: %s
Architecture: %s
Maintainer: %s
Installed-Size: %d
Depends: passwd
Suggests: golang-go
Section: admin
Priority: optional
Description: cluster resource manager for WebAssembly and native jobs
 Bobbin shares a cluster's machines among users' jobs, in the shape of
 Hadoop YARN, and confines each task with cgroups v2. This package has the
 bobbin command, its Wasmtime runner, and the units of the daemons.
`

// buildDeb writes a package as deb(5) describes it. That takes no Debian tool, so it works on any host.
func (r *release) buildDeb(arch string, programs []string, notices []byte) error {
	var data tree
	for _, program := range programs {
		data.copy("./usr/bin/"+filepath.Base(program), program, 0o755)
	}
	data.copyAll("./usr/lib/systemd/system", "deploy/systemd/*.service", 0o644)
	data.addDocuments("./usr/share/doc/bobbin", notices)
	data.copy("./usr/share/doc/bobbin/copyright", "LICENSE", 0o644)
	data.add("./usr/lib/sysusers.d/bobbin.conf", []byte("u bobbin - \"Bobbin ResourceManager\" /var/lib/bobbin\n"), 0o644)
	data.add("./usr/share/bash-completion/completions/bobbin", []byte("source <(bobbin completion bash)\n"), 0o644)
	data.add("./etc/bobbin/", nil, 0o755)

	var sums bytes.Buffer
	kibibytes := 0
	for _, name := range slices.Sorted(maps.Keys(data.files)) {
		content := data.files[name].data
		kibibytes += len(content)/1024 + 1
		if !strings.HasSuffix(name, "/") {
			fmt.Fprintf(&sums, "%x  %s\n", md5.Sum(content), strings.TrimPrefix(name, "./"))
		}
	}
	version := strings.Replace(r.version, "-", "~", 1) // which sorts before the release itself
	var about tree
	about.add("./control", fmt.Appendf(nil, control, version, arch, r.maintainer, kibibytes), 0o644)
	about.add("./md5sums", sums.Bytes(), 0o644)
	about.copyAll(".", "deploy/debian/*", 0o755)

	packedAbout, err := about.pack(r.time)
	packedData, dataErr := data.pack(r.time)
	if err := errors.Join(err, dataErr); err != nil {
		return err
	}
	deb := []byte("!<arch>\n")
	member := func(name string, content []byte) {
		deb = fmt.Appendf(deb, "%-16s%-12d%-6d%-6d%-8s%-10d`\n%s", name, r.time.Unix(), 0, 0, "100644", len(content), content)
		if len(content)%2 == 1 {
			deb = append(deb, '\n')
		}
	}
	member("debian-binary", []byte("2.0\n"))
	member("control.tar.gz", packedAbout)
	member("data.tar.gz", packedData)
	return r.write(fmt.Sprintf("bobbin_%s_%s.deb", version, arch), deb)
}
