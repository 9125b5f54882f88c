package rpc

import (
	"context"
	"encoding/pem"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/bobbin-run/bobbin/internal/atomicfile"
	"github.com/bobbin-run/bobbin/internal/auth"
	"github.com/bobbin-run/bobbin/internal/retry"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

// A node cannot change its config, so it keeps the authorities that it has learned in its
// certificate's file, as one more PEM block. The block names the config's ca by its hash, and
// holds only until an operator changes that.
const (
	learnedBlock   = "BOBBIN AUTHORITIES"
	replacesHeader = "Replaces"
)

func hashOfCA(ca string) string { return auth.Hash(strings.Join(strings.Fields(ca), "")) }

// trustedBy returns the authorities, in PEM, that a node with this certificate file and this config trusts.
func trustedBy(file []byte, configured string) string {
	for block, rest := pem.Decode(file); block != nil; block, rest = pem.Decode(rest) {
		if block.Type == learnedBlock && block.Headers[replacesHeader] == hashOfCA(configured) {
			return string(block.Bytes)
		}
	}
	return configured
}

// save writes the node's certificate, key and authorities in one step.
func (m *Member) save() error {
	text := m.pair
	if ca := m.Identity.PEM(); hashOfCA(ca) != hashOfCA(m.configuredCA) {
		headers := map[string]string{replacesHeader: hashOfCA(m.configuredCA)}
		text = slices.Concat(text, pem.EncodeToMemory(&pem.Block{Type: learnedBlock, Headers: headers, Bytes: []byte(ca)}))
	}
	err := atomicfile.Write(m.file, text)
	m.unsaved = err != nil
	return err
}

// withoutLearned returns the certificate and key in a node's file.
func withoutLearned(file []byte) (pair []byte) {
	for block, rest := pem.Decode(file); block != nil; block, rest = pem.Decode(rest) {
		if block.Type != learnedBlock {
			pair = append(pair, pem.EncodeToMemory(block)...)
		}
	}
	return pair
}

var moveBackoff = retry.Backoff{First: 200 * time.Millisecond, Longest: time.Minute}

// followRotations acts on each change in the ResourceManager's announcement, until ctx ends.
func (m *Member) followRotations(ctx context.Context, log *slog.Logger) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-m.Manager.announcements.changed:
		}
		for range moveBackoff.Tries(ctx) {
			err := m.move(ctx)
			if err == nil {
				break
			}
			if ctx.Err() == nil && !Transient(err) {
				log.Warn("could not follow the cluster's authority; will try again", "error", Message(err))
			}
		}
	}
}

// move trusts the announced authorities, and renews the certificate if the newest has begun to
// sign. It reports only what is on disk, so what it reports holds after a restart.
func (m *Member) move(ctx context.Context) error {
	ctx, cancel := Poll(ctx)
	defer cancel()
	m.changing.Lock()
	defer m.changing.Unlock()
	if err := m.follow(ctx, m.Manager); err != nil {
		return err
	}
	trusted := m.Identity.Trusted()
	newest := trusted[len(trusted)-1]
	if m.Manager.announcements.latest.Load().signer == newest && m.Identity.Issuer() != newest {
		if err := m.renew(ctx); err != nil {
			return err
		}
	}
	if m.unsaved {
		if err := m.save(); err != nil {
			return fmt.Errorf("save the cluster's authorities: %w", err)
		}
	}
	use := &pb.AuthorityUse{Trusted: m.Identity.Trusted(), Issuer: m.Identity.Issuer()}
	_, err := m.Manager.authorityService().ReportAuthority(ctx, &pb.ReportAuthorityRequest{Use: use})
	return err
}

// follow trusts the authorities that were announced to manager.
func (m *Member) follow(ctx context.Context, manager *Manager) error {
	changed, err := manager.FollowAuthority(ctx)
	m.unsaved = m.unsaved || changed != ""
	return err
}
