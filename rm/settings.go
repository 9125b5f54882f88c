package rm

import (
	"errors"
	"maps"
	"os"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/bobbin-run/bobbin/internal/config"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
	"github.com/bobbin-run/bobbin/rm/internal/service"
	"github.com/bobbin-run/bobbin/rm/internal/state"
	"github.com/bobbin-run/bobbin/rm/queues"
)

// settings returns the part of the config that belongs to the whole cluster. c has its defaults.
func (c *Config) settings() (service.Settings, error) {
	settings := service.Settings{
		Queues: c.Scheduler, Endpoints: c.Endpoints, Users: map[string]*pb.User{},
		AdminName: c.Admin.Name, AdminHash: c.Admin.TokenHash, Blocks: map[string]string{},
	}
	for name, grants := range c.Users {
		settings.Users[name] = &pb.User{
			Account: grants.Account, Data: &pb.DataAccess{Read: grants.Data.Read, Write: grants.Data.Write},
		}
	}
	blocks := map[string]any{"admin": c.Admin, "users": c.Users, "scheduler": c.Scheduler, "endpoints": c.Endpoints}
	for key, block := range blocks {
		text, err := yaml.Marshal(map[string]any{key: block})
		if err != nil {
			return settings, err
		}
		settings.Blocks[key] = string(text)
	}
	return settings, nil
}

// putInForce replaces the settings in a restored state, which may be older than the file's.
func (c *Config) putInForce(store state.Store) error {
	settings, err := c.settings()
	if err != nil {
		return err
	}
	return store.Commit(state.Write{Key: state.ConfigKey, Value: service.ConfigRecord(settings, configFile{*c})})
}

// configFile implements [service.ConfigFile].
type configFile struct{ started Config }

func (f configFile) Name() string { return onThisHost(f.started.file) }

// onThisHost names a file so that it differs from another ResourceManager's.
func onThisHost(path string) string {
	host, _ := os.Hostname() // Without one, the path has to do.
	return host + ":" + path
}

func (f configFile) Read(use func(service.Settings) error) error {
	if f.started.file == "" {
		return errors.New("this ResourceManager was started without a config file")
	}
	return config.Load(f.started.file, &reloaded{use: use})
}

func (f configFile) Parse(blocks map[string]string) (service.Settings, error) {
	c := f.started
	c.Admin, c.Users, c.Scheduler, c.Endpoints = Admin{}, nil, queues.Config{}, nil
	// They were valid when they were stored. A Config would check them against the rest of this file.
	type unchecked Config
	text := strings.Join(slices.Collect(maps.Values(blocks)), "")
	if err := config.Decode("the config in force", []byte(text), (*unchecked)(&c)); err != nil {
		return service.Settings{}, err
	}
	return c.settings()
}

// reloaded uses a config as the last step of validating it. That way, what the running cluster
// refuses is reported with its file and line, like any other fault.
type reloaded struct {
	Config `yaml:",inline"`
	use    func(service.Settings) error
}

func (r *reloaded) Validate() error {
	if err := r.Config.Validate(); err != nil {
		return err
	}
	full := r.withDefaults()
	settings, err := full.settings()
	if err != nil {
		return err
	}
	return r.use(settings)
}
