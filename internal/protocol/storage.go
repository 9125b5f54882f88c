package protocol

import (
	"errors"
	"fmt"

	"github.com/bobbin-run/bobbin/internal/storage"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

func checkStorage(l *pb.Launch) error {
	grants := l.GetStorage()
	switch {
	case len(grants) > MaxPathGrants:
		return fmt.Errorf("a launch may have at most %d storage URLs", MaxPathGrants)
	case len(grants) > 0 && l.GetBuiltin() == nil:
		return errors.New("only Bobbin's built-in masters and workers may use S3 and HDFS with the user's credential")
	}
	for _, grant := range grants {
		if _, known := pb.StorageAccess_name[int32(grant.GetAccess())]; !known {
			return fmt.Errorf("%d is no level of access to storage", grant.GetAccess())
		}
		if _, err := storage.ParseURL(grant.GetUrl()); err != nil {
			return err
		}
	}
	return nil
}
