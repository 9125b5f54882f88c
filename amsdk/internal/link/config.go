package link

import (
	"go.yaml.in/yaml/v3"

	"github.com/bobbin-run/bobbin/internal/config"
)

// Config is a client file: all that one user needs to reach one cluster.
type Config struct {
	// Addresses are the ResourceManagers' URLs.
	Addresses []string `yaml:"addresses"`
	// CA is the cluster's certificate, as PEM text. Without it, the host names in Addresses are
	// verified against the system's roots.
	CA string `yaml:"ca,omitempty"`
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
	_, err := New(c)
	return err
}

// Marshal returns the text of the client file.
func (c Config) Marshal() ([]byte, error) {
	text, err := yaml.Marshal(c)
	return append([]byte(heading), text...), err
}

const heading = `# A Bobbin client file: name it with --cluster or BOBBIN_CLUSTER.
# Keep it private. Whoever has the token acts as its user.
`
