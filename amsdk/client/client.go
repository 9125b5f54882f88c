// Package client builds and uploads applications, submits them to a cluster and follows them.
//
// Every call waits out a ResourceManager that is restarting or asks callers to
// slow down. Errors are plain sentences, and [connect.CodeOf] still gives their code.
package client

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"connectrpc.com/connect"

	"github.com/bobbin-run/bobbin/amsdk/internal/link"
	"github.com/bobbin-run/bobbin/internal/rpc"
	"github.com/bobbin-run/bobbin/proto/bobbin/v1/bobbinv1connect"
)

const (
	// A cluster that has never answered is more likely misnamed or stopped than
	// restarting, so it gets less time.
	firstContactPatience = 5 * time.Second
	outagePatience       = 15 * time.Minute

	// A retry that succeeds this soon is not worth telling anyone about.
	quietOutage = time.Second
	callTimeout = 2 * rpc.LongPoll
)

// A Client is one user's way to one cluster. Its methods may be called concurrently.
type Client struct {
	// Service, Admin, Secrets, Storage, Tokens and Login make single calls, with the client's retries and errors.
	Service bobbinv1connect.ClientServiceClient
	Admin   bobbinv1connect.AdminServiceClient
	Secrets bobbinv1connect.SecretServiceClient
	Storage bobbinv1connect.StorageServiceClient
	Tokens  bobbinv1connect.TokenServiceClient
	Login   bobbinv1connect.LoginServiceClient
	// Authority is the same, for calls about the cluster's certificate authority.
	Authority bobbinv1connect.AuthorityServiceClient

	// OnNewCA, if set before the first call, is told when the cluster's authority has changed. The client
	// follows by itself. Saving ca as [Config.CA] keeps later clients from trusting a retired authority.
	OnNewCA func(ca string)

	// OnOutage, if set before the first call, is told when the cluster has been
	// out of reach for a moment, and told nil when it is back.
	OnOutage func(cause error)

	link          *link.Link
	reached, down atomic.Bool
}

// New returns a client. It does not connect until the first call.
func New(config Config) (*Client, error) { return newClient(link.New(config)) }

// Anonymous returns a client that shows no token, and so can call only Login.
func Anonymous(config Config) (*Client, error) { return newClient(link.Anonymous(config)) }

func newClient(l *link.Link, err error) (*Client, error) {
	if err != nil {
		return nil, err
	}
	c, manager := &Client{link: l}, l.Manager
	options := connect.WithClientOptions(rpc.ClientOptions(), connect.WithInterceptors(connect.UnaryInterceptorFunc(c.intercept)))
	c.Service = bobbinv1connect.NewClientServiceClient(manager, rpc.ManagerURL, options)
	c.Authority = bobbinv1connect.NewAuthorityServiceClient(manager, rpc.ManagerURL, options)
	c.Secrets = bobbinv1connect.NewSecretServiceClient(manager, rpc.ManagerURL, options)
	c.Admin = bobbinv1connect.NewAdminServiceClient(manager, rpc.ManagerURL, options)
	c.Storage = bobbinv1connect.NewStorageServiceClient(manager, rpc.ManagerURL, options)
	c.Tokens = bobbinv1connect.NewTokenServiceClient(manager, rpc.ManagerURL, options)
	c.Login = bobbinv1connect.NewLoginServiceClient(manager, rpc.ManagerURL, options)
	return c, nil
}

// Close releases the client's connections.
func (c *Client) Close() { c.link.Close() }

func (c *Client) intercept(next connect.UnaryFunc) connect.UnaryFunc {
	return func(ctx context.Context, request connect.AnyRequest) (response connect.AnyResponse, err error) {
		err = c.persist(ctx, func() (err error) {
			ctx, cancel := context.WithTimeout(ctx, callTimeout)
			defer cancel()
			response, err = next(ctx, request)
			if err == nil {
				c.followAuthority(ctx)
			}
			return err
		})
		return response, err
	}
}

func (c *Client) followAuthority(ctx context.Context) {
	ca, _ := c.link.Manager.FollowAuthority(ctx) // After a failure, the next call tries again.
	if ca != "" && c.OnNewCA != nil {
		c.OnNewCA(ca)
	}
}

// CA returns the certificates of the cluster's authority, as PEM text for a node's config.
func (c *Client) CA(ctx context.Context) (ca string, err error) {
	err = c.persist(ctx, func() (err error) {
		ca, err = c.link.Manager.CA(ctx)
		return err
	})
	return ca, err
}

// persist repeats a call until it gets a final answer or the client's patience ends.
func (c *Client) persist(ctx context.Context, call func() error) error {
	var since time.Time
	waiting, giveUp := context.WithCancel(ctx)
	defer giveUp()
	_, err := rpc.Retry(waiting, func() (struct{}, error) {
		err := call()
		if !rpc.Transient(err) {
			if ctx.Err() == nil {
				c.reached.Store(true)
				c.noteOutage(nil)
			}
			return struct{}{}, err
		}
		if c.link.Manager.MetStandby() { // the cluster is there, and may be holding an election
			c.reached.Store(true)
		}
		if since.IsZero() {
			since = time.Now()
		}
		switch outage := time.Since(since); {
		case outage > outagePatience, outage > firstContactPatience && !c.reached.Load():
			giveUp()
		case outage > quietOutage && c.reached.Load():
			c.noteOutage(plain(err))
		}
		return struct{}{}, err
	})
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return plain(err)
}

func (c *Client) noteOutage(cause error) {
	if down := cause != nil; c.down.Swap(down) != down && c.OnOutage != nil {
		c.OnOutage(cause)
	}
}

// plainError is a Connect error without the code at the start of its text.
type plainError struct{ error }

func (e plainError) Error() string { return rpc.Message(e.error) }
func (e plainError) Unwrap() error { return e.error }

func plain(err error) error {
	switch {
	case err == nil:
		return nil
	case connect.CodeOf(err) == connect.CodeUnimplemented:
		return fmt.Errorf("%w: the cluster may run another version of Bobbin", plainError{err})
	}
	return plainError{err}
}
