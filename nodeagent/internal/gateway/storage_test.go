package gateway

import (
	"context"
	"errors"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"connectrpc.com/connect"

	"github.com/bobbin-run/bobbin/internal/storage"
	"github.com/bobbin-run/bobbin/internal/storage/hdfs"
	"github.com/bobbin-run/bobbin/internal/storage/remote"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
	"github.com/bobbin-run/bobbin/proto/bobbin/v1/bobbinv1connect"
)

// A loginSource is a ResourceManager that has one token for HDFS, or fails.
type loginSource struct {
	bobbinv1connect.TrackerServiceClient
	token   string
	failure connect.Code
}

func (s *loginSource) GetStorageLogin(context.Context, *pb.GetStorageLoginRequest) (*pb.GetStorageLoginResponse, error) {
	if s.failure != 0 {
		return nil, connect.NewError(s.failure, errors.New("as the test wants"))
	}
	login := &pb.StorageLogin{Kind: storage.HDFS, Url: "http://nn.invalid", Credential: &pb.StorageCredential{Token: s.token}}
	return &pb.GetStorageLoginResponse{Login: login}, nil
}

func TestAContainerFollowsChangesToItsLogin(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		source := &loginSource{token: "first"}
		s := &session{logins: &logins{tracker: source}, known: map[storage.URL]login{}}
		later := func() (http.RoundTripper, error) {
			time.Sleep(loginLifetime)
			return s.connect(t.Context(), storage.URL{Scheme: "hdfs", Host: "nn"})
		}
		first, err := later()
		if err != nil {
			t.Fatal(err)
		}
		if again, err := later(); again != first {
			t.Errorf("an unchanged login lost its transport: %v", err)
		}
		source.token = "second"
		second, err := later()
		if err != nil || second.(*hdfs.Server).Token != "second" {
			t.Fatalf("the new token is not used: %v", err)
		}
		source.failure = connect.CodeUnavailable
		if kept, err := later(); kept != second {
			t.Errorf("while the ResourceManager is away: %v", err)
		}
		source.failure = connect.CodePermissionDenied
		if _, err := later(); !remote.Lasting(err) {
			t.Errorf("after a refusal: got %v", err)
		}
		source.failure = connect.CodeUnavailable
		if _, err := later(); err == nil {
			t.Error("a login that was refused came back")
		}
	})
}
