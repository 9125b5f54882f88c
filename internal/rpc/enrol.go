package rpc

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"sync"

	"github.com/bobbin-run/bobbin/internal/auth"
	"github.com/bobbin-run/bobbin/internal/config"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
	"github.com/bobbin-run/bobbin/proto/bobbin/v1/bobbinv1connect"
)

// Enrolment is the part of a node's config that ties it to a cluster.
type Enrolment struct {
	// Addresses are the ResourceManagers' URLs.
	Addresses []string `yaml:"addresses"`
	// CA is the cluster's certificate, as PEM text.
	CA string `yaml:"ca"`
	// Certificate is the file that holds the node's certificate and key. The node
	// rewrites it on joining and on each renewal.
	Certificate string `yaml:"certificate"`
	// JoinToken is used when that file is missing or no longer valid.
	JoinToken string `yaml:"join_token,omitempty"`
}

// Validate checks what can be checked without the network or the disk.
func (e *Enrolment) Validate() error {
	id, err := auth.Trust(e.CA)
	if err != nil {
		return config.At(err, "ca")
	}
	_, err = NewManager(e.Addresses, id, "")
	return config.At(err, "addresses")
}

// A Member is a node that has a certificate.
type Member struct {
	Identity *auth.Identity
	// Manager calls the ResourceManager as the node.
	Manager *Manager

	node, file, configuredCA string

	changing sync.Mutex // held while the certificate or the authorities change
	pair     []byte     // the certificate and key in use
	unsaved  bool       // the file is behind what is in use
}

// Enrol loads the node's certificate, or joins the cluster to get one. It waits
// for a ResourceManager that cannot be reached until ctx ends.
func (e *Enrolment) Enrol(ctx context.Context, node string) (*Member, error) {
	file, readErr := os.ReadFile(e.Certificate)
	id, err := auth.Trust(trustedBy(file, e.CA))
	if err != nil {
		return nil, err
	}
	m := &Member{Identity: id, node: node, file: e.Certificate, configuredCA: e.CA, pair: withoutLearned(file)}
	if m.Manager, err = NewManager(e.Addresses, id, ""); err != nil {
		return nil, err
	}
	m.Manager.Multiplex()
	err = cmp.Or(readErr, id.Use(m.pair, auth.NodeName(node)))
	if err == nil {
		return m, nil
	}
	if e.JoinToken == "" {
		return nil, fmt.Errorf("the certificate in %s is of no use (%w); get a join_token with: bobbin admin node token %s",
			e.Certificate, err, node)
	}
	if err := m.join(ctx, e); err != nil {
		return nil, fmt.Errorf("join the cluster as %s: %s", node, Message(err))
	}
	return m, nil
}

func (m *Member) join(ctx context.Context, e *Enrolment) error {
	manager, err := NewManager(e.Addresses, m.Identity, e.JoinToken)
	if err != nil {
		return err
	}
	defer manager.Close()
	// Fail before the token is spent.
	if err := os.MkdirAll(filepath.Dir(m.file), 0o700); err != nil {
		return err
	}
	tracker := bobbinv1connect.NewTrackerServiceClient(manager, ManagerURL, ClientOptions())
	return m.obtain(func(request []byte) ([]byte, error) {
		response, err := Retry(ctx, func() (*pb.JoinClusterResponse, error) {
			return tracker.JoinCluster(ctx, &pb.JoinClusterRequest{Node: m.node, CertificateRequest: request})
		})
		if err != nil {
			return nil, err
		}
		// The certificate may be from a later authority than the config's.
		return Retry(ctx, func() ([]byte, error) { return response.Certificate, m.follow(ctx, manager) })
	})
}

// KeepFresh renews the node's certificate, and follows rotations of the authority, until ctx ends.
func (m *Member) KeepFresh(ctx context.Context, log *slog.Logger) {
	var follower sync.WaitGroup
	defer follower.Wait()
	follower.Go(func() { m.followRotations(ctx, log) })
	m.Identity.KeepFresh(ctx, log, func(ctx context.Context) error {
		ctx, cancel := Poll(ctx)
		defer cancel()
		m.changing.Lock()
		defer m.changing.Unlock()
		return m.renew(ctx)
	})
}

func (m *Member) renew(ctx context.Context) error {
	tracker := bobbinv1connect.NewTrackerServiceClient(m.Manager, ManagerURL, ClientOptions())
	return m.obtain(func(request []byte) ([]byte, error) {
		response, err := tracker.RenewCertificate(ctx, &pb.RenewCertificateRequest{CertificateRequest: request})
		return response.GetCertificate(), err
	})
}

// obtain makes a key, which never leaves the node, and has sign certify it.
func (m *Member) obtain(sign func(request []byte) ([]byte, error)) error {
	key, err := auth.NewKey()
	if err != nil {
		return err
	}
	request, err := x509.CreateCertificateRequest(rand.Reader, &x509.CertificateRequest{}, key)
	if err != nil {
		return err
	}
	certificate, err := sign(request)
	if err != nil {
		return err
	}
	pair, err := auth.EncodePair(certificate, key)
	if err != nil {
		return err
	}
	if err := m.Identity.Use(pair, auth.NodeName(m.node)); err != nil {
		return errors.Join(errors.New("the new certificate is of no use; are the clocks right?"), err)
	}
	m.pair = pair
	return m.save()
}
