package peers

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
)

// NomadVersion is the release that [InstallNomad] gets from conda-forge.
const NomadVersion = "1.11.3"

// InstallNomad returns the path of the program. It needs micromamba.
func InstallNomad(ctx context.Context) (string, error) {
	home, err := install("nomad-"+NomadVersion, func(home string) error {
		return fromCondaForge(ctx, home, "--no-deps", "nomad="+NomadVersion)
	})
	return filepath.Join(home, "bin", "nomad"), err
}

// The agent must not look for a cloud's metadata service, or for updates.
const nomadConfig = `disable_update_check = true
client {
  cpu_total_compute = %d
  options = { "fingerprint.denylist" = "env_aws,env_gce,env_azure,env_digitalocean,consul,vault" }
}
consul {
  auto_advertise   = false
  server_auto_join = false
  client_auto_join = false
}`

const nomadURL = "http://" + loopback + ":4646"

// A Nomad is an agent in development mode, on its usual ports. Start it in a network namespace of your own.
type Nomad struct {
	*Process
	program string
}

// StartNomad offers so many cores of 1,000 MHz. The agent never runs as root, since it would then make cgroups.
func StartNomad(ctx context.Context, parent string, cores int) (*Nomad, error) {
	installed, err := InstallNomad(ctx)
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp(parent, "nomad-")
	if err != nil {
		return nil, err
	}
	n := &Nomad{program: filepath.Join(dir, "nomad")} // where another user can reach it
	err = errors.Join(os.Chmod(dir, 0o777), Run(exec.CommandContext(ctx, "cp", installed, n.program)),
		os.WriteFile(filepath.Join(dir, "agent.hcl"), fmt.Appendf(nil, nomadConfig, 1000*cores), 0o644))
	if err != nil {
		return nil, err
	}
	agent := n.Command("agent", "-dev", "-log-level", "warn", "-config", "agent.hcl")
	agent.SysProcAttr = tethered()
	if os.Geteuid() == 0 {
		const nobody = 65534
		agent.SysProcAttr.Credential = &syscall.Credential{Uid: nobody, Gid: nobody}
	}
	if n.Process, err = Start(agent, filepath.Join(dir, "nomad.log")); err != nil {
		return nil, err
	}
	return n, n.Await(ctx, func(ctx context.Context) error {
		nodes, err := request(ctx, &http.Transport{DisableKeepAlives: true}, http.MethodGet, nomadURL+"/v1/nodes")
		if err == nil && !strings.Contains(string(nodes), `"Status":"ready"`) {
			err = errors.New("its node is not ready")
		}
		return err
	})
}

// Command runs Nomad's command line.
func (n *Nomad) Command(args ...string) *exec.Cmd {
	cmd, dir := exec.Command(n.program, args...), filepath.Dir(n.program)
	cmd.Env = []string{"PATH=/usr/sbin:/usr/bin:/sbin:/bin", "HOME=" + dir, "TMPDIR=" + dir, "NOMAD_ADDR=" + nomadURL}
	return cmd
}

// AwaitComplete returns once so many of a job's allocations have completed.
func (n *Nomad) AwaitComplete(ctx context.Context, job string, count int) error {
	return n.Await(ctx, func(ctx context.Context) error {
		var answer struct {
			Summary map[string]struct{ Complete int }
		}
		body, err := request(ctx, &http.Transport{DisableKeepAlives: true}, http.MethodGet, nomadURL+"/v1/job/"+job+"/summary")
		if err == nil {
			err = json.Unmarshal(body, &answer)
		}
		complete := 0
		for _, group := range answer.Summary {
			complete += group.Complete
		}
		if err == nil && complete < count {
			err = fmt.Errorf("only %s", body)
		}
		return err
	})
}
