package awsprofile

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/credentials"

	"github.com/bobbin-run/bobbin/internal/storage/s3"
)

// rereadAfter is how soon a key in ~/.aws is read again. Tools for single sign-on
// replace such keys, and the SDK would keep the first for ever.
const rereadAfter = 15 * time.Second

// A Cache holds the profiles that a server uses, so that a role is assumed once and
// not for every request. The zero value is empty.
type Cache struct {
	mu     sync.Mutex
	loaded map[string]cached
}

type cached struct {
	Profile
	at time.Time
}

// Key returns a valid key of the named profile.
func (c *Cache) Key(ctx context.Context, name string, log *slog.Logger) (s3.Key, error) {
	profile, err := c.profile(ctx, name, log)
	if err != nil {
		return s3.Key{}, err
	}
	key, _, err := profile.Key(ctx)
	if err != nil && !Temporary(err) {
		c.forget(name) // so that a correction to its settings is seen
	}
	return key, err
}

func (c *Cache) profile(ctx context.Context, name string, log *slog.Logger) (Profile, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	known, found := c.loaded[name]
	stale := known.uses(credentials.StaticCredentialsProvider{}) && time.Since(known.at) > rereadAfter
	if found && !stale {
		return known.Profile, nil
	}
	profile, err := Load(ctx, name, log)
	if err != nil {
		return Profile{}, err
	}
	if c.loaded == nil {
		c.loaded = map[string]cached{}
	}
	c.loaded[name] = cached{profile, time.Now()}
	return profile, nil
}

func (c *Cache) forget(name string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.loaded, name)
}

// Clear makes the next use of each profile read its settings again.
func (c *Cache) Clear() {
	c.mu.Lock()
	defer c.mu.Unlock()
	clear(c.loaded)
}
