package amsdk

import (
	"context"
	"fmt"

	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

// BeginCommit comes before a master publishes the application's result, so that the
// verdict agrees with what users find. It fails if the application has been killed
// or this master replaced, and then nothing may be published.
//
// Once it has returned, a kill waits ten seconds for the verdict, and three more
// attempts may fail than the submission allows. They should finish the commit.
func (m *Master) BeginCommit(ctx context.Context) error {
	if _, err := call(ctx, &pb.BeginCommitRequest{}, m.rm.BeginCommit); err != nil {
		return fmt.Errorf("tell the ResourceManager that the commit begins: %w", err)
	}
	return nil
}

// HasEnded reports whether another application has ended, so that what it left may
// be removed. That is not known for most applications of other clusters.
func (m *Master) HasEnded(ctx context.Context, application string) (ended, known bool, err error) {
	response, err := call(ctx, &pb.GetLivenessRequest{ApplicationId: application}, m.rm.GetLiveness)
	if err != nil {
		return false, false, fmt.Errorf("ask whether %s has ended: %w", application, err)
	}
	return response.GetEnded(), response.Ended != nil, nil
}
