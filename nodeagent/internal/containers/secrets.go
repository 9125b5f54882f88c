package containers

import (
	"context"
	"fmt"

	"github.com/bobbin-run/bobbin/internal/rpc"
	"github.com/bobbin-run/bobbin/internal/secret"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

// fetchSecrets gets the values for a container that is about to start, and waits for a
// ResourceManager that is away. The agent hands them to the container's init and keeps none.
func (c *Container) fetchSecrets(ctx context.Context) (values []secret.Value, _ error) {
	c.m.mu.Lock()
	uses, role := c.app.policy.GetSecrets(), c.status.GetRole()
	c.m.mu.Unlock()
	runsNoUserCode := role == pb.ContainerRole_CONTAINER_ROLE_MASTER && c.launch.GetBuiltin() != nil
	if len(uses) == 0 || runsNoUserCode {
		return nil, nil
	}
	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	response, err := rpc.Retry(ctx, func() (*pb.GetSecretsResponse, error) {
		return c.m.config.Tracker.GetSecrets(ctx, &pb.GetSecretsRequest{ContainerId: c.name})
	})
	if err != nil {
		return nil, fmt.Errorf("get its secrets: %s", rpc.Message(err))
	}
	for _, use := range uses {
		values = append(values, secret.Value{
			Name: use.GetName(), Variable: use.GetVariable(), File: use.GetFile(), Data: response.GetValues()[use.GetName()],
		})
	}
	return values, nil
}
