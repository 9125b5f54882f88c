package ui

import (
	"fmt"
	"strings"

	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

type bundlesPage struct {
	Bundles       []*pb.Bundle
	Stored, Quota int64
	Pager         pager
}

// reference names one version of a bundle.
func reference(b *pb.Bundle) string { return fmt.Sprint(b.Owner, "/", b.Name, "@", b.Version) }

func (v *visit) bundles() error {
	listed, err := v.cluster.ListBundles(v.ctx, &pb.ListBundlesRequest{})
	if err != nil {
		return err
	}
	page := bundlesPage{Stored: v.me.StoredBytes, Quota: v.me.StorageQuotaBytes}
	if page.Bundles, err = paged(v, listed.Bundles, &page.Pager); err != nil {
		return err
	}
	return v.show("bundles", "Bundles", page)
}

func (v *visit) keepBundle() error {
	app, err := v.report(v.path("app"))
	if err != nil {
		return err
	}
	name, _, _ := strings.Cut(app.Job.GetBundle(), "@")
	return v.confirm(confirmation{
		Question: "Keep this bundle?", Button: "Keep bundle", Back: "/ui/bundles", allowed: app.Job != nil,
		Text:   "An uploaded bundle expires when it is not used. One that is kept stays, as the next version of its name.",
		Fields: []field{{Name: "name", Label: "Name", Value: name}},
	}, func() error {
		_, err := v.cluster.PushBundle(v.ctx, &pb.PushBundleRequest{Name: v.posted("name"), Digest: app.Job.GetDigest()})
		return err
	})
}

func (v *visit) removeBundle() error {
	found, err := v.cluster.GetBundle(v.ctx, &pb.GetBundleRequest{Reference: v.param("bundle")})
	if err != nil {
		return err
	}
	name := reference(found.Bundle)
	return v.confirm(confirmation{
		Question: "Remove " + name + "?", Button: "Remove bundle", Back: "/ui/bundles", Danger: true,
		Text: "Jobs that run it now go on. Its other versions stay.", allowed: v.me.User.Admin || found.Bundle.Owner == v.me.User.Name,
	}, func() error {
		_, err := v.cluster.RemoveBundle(v.ctx, &pb.RemoveBundleRequest{Reference: name})
		return err
	})
}
