package client

import "github.com/bobbin-run/bobbin/amsdk/internal/link"

// Config is a client file: all that one user needs to reach one cluster. Addresses
// are the ResourceManagers' URLs, CA is the cluster's certificate as PEM text, and
// Token is the user's secret credential. Its Marshal method returns the file's text.
type Config = link.Config

// Load reads a client file.
func Load(path string) (Config, error) { return link.Load(path) }
