package pid1

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"slices"

	"github.com/bobbin-run/bobbin/internal/secret"
)

// receiveSecrets reads the container's secrets, and adds their variables to the plan in memory.
func (s *supervisor) receiveSecrets() error {
	plan := s.plan
	if !plan.Secrets {
		return nil
	}
	pipe := os.NewFile(uintptr(s.takeFD(Secrets)), "secrets")
	defer pipe.Close()
	if err := json.NewDecoder(pipe).Decode(&plan.secrets); err != nil {
		return fmt.Errorf("receive its secrets: %w", err)
	}
	for _, value := range plan.secrets {
		key := []byte(value.Variable + "=")
		plan.Env = slices.DeleteFunc(plan.Env, func(entry []byte) bool { return bytes.HasPrefix(entry, key) })
		plan.Env = append(plan.Env, []byte(value.Entry()))
	}
	s.mask = secret.NewMask(plan.secrets)
	return nil
}

// writeSecrets puts the secrets that are files into the container's root, which is in memory.
func writeSecrets(root string, plan *Plan) error {
	for _, value := range plan.secrets {
		if !value.File {
			continue
		}
		if err := os.MkdirAll(root+secret.Dir, 0o755); err != nil {
			return err
		}
		if err := os.WriteFile(root+value.Path(), value.Data, 0o400); err != nil {
			return err
		}
		if plan.UID != 0 {
			if err := os.Chown(root+value.Path(), int(plan.UID), int(plan.GID)); err != nil {
				return err
			}
		}
	}
	return nil
}
