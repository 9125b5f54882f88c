package runcmd

import (
	"context"
	"fmt"
	"os"
	"os/user"
	"path/filepath"

	"github.com/bobbin-run/bobbin/amsdk/client"
	"github.com/bobbin-run/bobbin/cmd/bobbin/internal/command"
	"github.com/bobbin-run/bobbin/internal/storage"
	"github.com/bobbin-run/bobbin/internal/storage/endpoint"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

// thisDisk is the [job.Disk] of a command.
type thisDisk struct{}

func (thisDisk) Exists(path string) bool {
	_, err := os.Lstat(command.ExpandHome(path))
	return err == nil
}

func (thisDisk) Matches(glob string) bool {
	matches, _ := filepath.Glob(glob) // a malformed pattern matches nothing
	return matches != nil
}

func (thisDisk) Absolute(flag, path string) (string, error) { return command.Absolute(flag, path) }

// ownersEndpoints returns the endpoints that an embedded cluster needs for the URLs among paths.
func ownersEndpoints(ctx context.Context, paths []string) (endpoint.Set, error) {
	var urls []storage.URL
	for _, path := range paths {
		if u, err := storage.ParseURL(path); err == nil {
			urls = append(urls, u)
		}
	}
	if len(urls) == 0 {
		return nil, nil
	}
	name := os.Getenv("USER")
	if account, err := user.Current(); err == nil {
		name = account.Username
	}
	return endpoint.ForOwner(ctx, name, urls)
}

// loginAsOwner gives an embedded cluster the credentials in its owner's environment.
func loginAsOwner(ctx context.Context, c *client.Client, endpoints endpoint.Set) error {
	for name, e := range endpoints {
		if credential := endpoint.CredentialFrom(os.Getenv, e.Kind); credential != (endpoint.Credential{}) {
			request := &pb.SetCredentialRequest{Endpoint: name, Credential: credential.Proto()}
			if _, err := c.Storage.SetCredential(ctx, request); err != nil {
				return fmt.Errorf("the %s credential in the environment: %w", e.Kind, err)
			}
		}
	}
	return nil
}
