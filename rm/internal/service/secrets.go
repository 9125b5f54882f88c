package service

import (
	"bytes"
	"context"
	"fmt"
	"strings"
	"time"

	"connectrpc.com/connect"

	"github.com/bobbin-run/bobbin/internal/ids"
	"github.com/bobbin-run/bobbin/internal/protocol"
	"github.com/bobbin-run/bobbin/internal/resource"
	"github.com/bobbin-run/bobbin/internal/rpc"
	"github.com/bobbin-run/bobbin/internal/secret"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
	"github.com/bobbin-run/bobbin/rm/internal/core"
	"github.com/bobbin-run/bobbin/rm/internal/registry"
)

// secretService keeps users' secrets, sealed as their storage credentials are. A value goes only
// to a node that is starting a container of an application that named it.
type secretService struct{ *Service }

// checkSecretName does not repeat a bad name, which may be a value that was given by mistake.
func checkSecretName(name string) error {
	if ids.CheckName("secret", name) != nil {
		return rpc.Errorf(connect.CodeInvalidArgument,
			"a secret's name must be 1 to 64 letters, digits, dots, dashes or underscores, and not start with a dot or dash")
	}
	return nil
}

// secretDetail is what the audit log says of a call about a secret.
func secretDetail(name string) string {
	if checkSecretName(name) != nil {
		return "(not a secret's name)"
	}
	return name
}

func (s secretService) SetSecret(ctx context.Context, request *pb.SetSecretRequest) (*pb.SetSecretResponse, error) {
	if err := checkSecretName(request.Name); err != nil {
		return nil, err
	}
	if len(bytes.TrimSpace(request.Value)) < secret.MinSize || resource.Bytes(len(request.Value)) > protocol.MaxSecret {
		return nil, invalid(fmt.Errorf("the value of secret %s must have from %d bytes, white space apart, to %v",
			request.Name, secret.MinSize, protocol.MaxSecret))
	}
	user := callerOf(ctx).user.Name
	sealed := s.config.Sealer().Seal(request.Value, owner(user, registry.SecretPrefix+request.Name))
	return &pb.SetSecretResponse{}, s.registry.SetSecret(user, request.Name, sealed, time.Now())
}

func (s secretService) ListSecrets(ctx context.Context, _ *pb.ListSecretsRequest) (*pb.ListSecretsResponse, error) {
	return &pb.ListSecretsResponse{Secrets: s.registry.Secrets(callerOf(ctx).user.Name)}, nil
}

func (s secretService) RemoveSecret(ctx context.Context, request *pb.RemoveSecretRequest) (*pb.RemoveSecretResponse, error) {
	if err := checkSecretName(request.Name); err != nil {
		return nil, err
	}
	return &pb.RemoveSecretResponse{}, s.registry.RemoveSecret(callerOf(ctx).user.Name, request.Name)
}

// openSecret returns a secret's value, if it can be used in the given way.
func (s *Service) openSecret(user string, use *pb.SecretUse) ([]byte, error) {
	refuse := func(format string) ([]byte, error) {
		return nil, rpc.Errorf(connect.CodeFailedPrecondition, format, use.Name, user)
	}
	name := registry.SecretPrefix + use.Name
	sealed := s.registry.Credential(user, name)
	if sealed == nil {
		return refuse("user %[2]s has no secret %[1]s: store it with `bobbin secret set %[1]s`")
	}
	value, err := s.config.Sealer().Open(sealed, owner(user, name))
	switch {
	case err != nil:
		return refuse("the cluster's authority has changed since %[2]s stored secret %[1]s: run `bobbin secret set %[1]s` again")
	case !use.File && bytes.ContainsRune(value, 0):
		return refuse("secret %[1]s of %[2]s holds a zero byte, which no variable can: use --secret %[1]s:file")
	}
	return value, nil
}

// admitSecrets refuses at submission what the nodes would be refused later, and keeps the
// application off nodes that would start its containers without their secrets.
func (s *Service) admitSecrets(user string, submission *pb.Submission) error {
	if err := protocol.CheckSecretUses(submission.Secrets); err != nil {
		return invalid(err)
	}
	for _, use := range submission.Secrets {
		if _, err := s.openSecret(user, use); err != nil {
			return err
		}
		submission.MinFeatureLevel = max(submission.MinFeatureLevel, protocol.LevelSecrets)
	}
	return nil
}

func (s trackerService) GetSecrets(ctx context.Context, request *pb.GetSecretsRequest) (*pb.GetSecretsResponse, error) {
	id, err := ids.ParseContainer(request.ContainerId)
	if err != nil {
		return nil, invalid(err)
	}
	var uses []*pb.SecretUse
	user, err := asNode(ctx, s, func(c *core.Core, node string) (string, error) {
		app, err := c.Application(id.Application.String())
		if err != nil || !app.RunsOn(node) {
			return "", rpc.Errorf(connect.CodeNotFound, "%v has no container on node %s", id.Application, node)
		}
		// After a restart, the node has yet to report the container. If it is unwanted, an order will stop it.
		if container, wanted := c.Wanted(id.String()); !wanted || container.Node != node {
			return "", rpc.Errorf(connect.CodeUnavailable, "%v is not known to be live on node %s", id, node)
		}
		uses = app.Submission().Secrets
		return app.User(), nil
	})
	if err != nil {
		return nil, err
	}
	response := &pb.GetSecretsResponse{Values: map[string][]byte{}}
	for _, use := range uses {
		if response.Values[use.Name], err = s.openSecret(user, use); err != nil {
			return nil, err
		}
	}
	return response, nil
}

// withSecretsHidden runs f on the core, for a master. If its application has secrets, it first
// calls hide, outside the loop, to take them out of the master's words.
func withSecretsHidden[T any](
	ctx context.Context, s masterService, hide func(*secret.Mask), f func(*core.Core) (T, error),
) (T, error) {
	var uses []*pb.SecretUse
	var user string
	result, err := query(ctx, s.loop, func(c *core.Core) (none T, _ error) {
		app, err := c.Application(callerOf(ctx).token.Container.Application.String())
		if err != nil || len(app.Submission().Secrets) == 0 {
			return f(c)
		}
		uses, user = app.Submission().Secrets, app.User()
		return none, nil
	})
	if err != nil || uses == nil {
		return result, err
	}
	var values []secret.Value
	for _, use := range uses {
		if value, err := s.openSecret(user, use); err == nil { // It may have been removed.
			values = append(values, secret.Value{Data: value})
		}
	}
	hide(secret.NewMask(values))
	return query(ctx, s.loop, f)
}

func hideInProgress(mask *secret.Mask, progress *pb.Progress, tasks []*pb.TaskAttempt) {
	protocol.EditText(progress, mask.Hide)
	for _, task := range tasks {
		protocol.EditText(task, mask.Hide)
	}
}

// hideInText keeps the text UTF-8, which a secret that is not may have cut in two.
func hideInText(mask *secret.Mask, text string) string {
	return strings.ToValidUTF8(mask.Hide(text), "\uFFFD")
}
