package client

import (
	"errors"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/bobbin-run/bobbin/internal/auth"
	"github.com/bobbin-run/bobbin/internal/config"
	"github.com/bobbin-run/bobbin/internal/rpc"
)

// Config is a client file: all that one user needs to reach one cluster.
type Config struct {
	// Addresses are the ResourceManagers' URLs.
	Addresses []string `yaml:"addresses"`
	// CA is the cluster's certificate, as PEM text.
	CA string `yaml:"ca"`
	// Token is the user's credential. It is a secret.
	Token string `yaml:"token"`
}

// Load reads a client file.
func Load(path string) (Config, error) {
	var c Config
	err := config.Load(path, &c)
	return c, err
}

// Validate checks what can be checked without the network.
func (c Config) Validate() error {
	_, err := c.manager()
	return err
}

func (c Config) manager() (*rpc.Manager, error) {
	id, err := auth.Trust(c.CA)
	if err != nil {
		return nil, config.At(err, "ca")
	}
	if c.Token == "" || strings.ContainsFunc(c.Token, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return nil, config.At(errors.New("want the credential that `bobbin admin user add` printed, as one word"), "token")
	}
	manager, err := rpc.NewManager(c.Addresses, id, c.Token)
	return manager, config.At(err, "addresses")
}

// Marshal returns the text of the client file.
func (c Config) Marshal() ([]byte, error) {
	text, err := yaml.Marshal(c)
	return append([]byte("# A Bobbin client file: name it with --cluster or BOBBIN_CLUSTER.\n# Keep it private. Whoever has the token acts as its user.\n"), text...), err
}
