package registry

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/bobbin-run/bobbin/internal/ids"
	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
	"github.com/bobbin-run/bobbin/rm/internal/refusal"
)

const (
	maxBundlesPerUser = 10_000 // versions, under all names
	maxVersions       = 1000   // of one name
	maxSharedGroups   = 32
)

// PushBundle gives a name and the next version to a blob that the user has uploaded.
func (r *Registry) PushBundle(user *pb.User, request *pb.PushBundleRequest, now time.Time) (*pb.Bundle, error) {
	bundle := &pb.Bundle{Owner: user.Name, Name: request.Name, Digest: request.Digest, Pushed: timestamppb.New(now)}
	err := cmp.Or(
		refusal.Invalid.Wrap(ids.CheckName("bundle", bundle.Name)),
		edit(&bundle.Groups, &pb.ListEdit{Add: request.Groups}, maxSharedGroups, checkGroup))
	if err != nil {
		return nil, err
	}
	for _, group := range bundle.Groups {
		// Otherwise anyone could offer a group a bundle under a name that its members already run.
		if !user.Admin && !slices.Contains(user.Groups, group) {
			return nil, refusal.Forbidden.Errorf("you may share only with your own groups, and %s is not one", group)
		}
	}
	defer r.writeForTenant()()
	upload := r.uploads.get(user.Name + "/" + bundle.Digest)
	if upload == nil {
		return nil, refusal.NotFound.Errorf("you have not uploaded blob %.64q", bundle.Digest)
	}
	bundle.SizeBytes = upload.SizeBytes
	key := user.Name + "/" + bundle.Name
	history := r.bundles.draft(key)
	last := len(history.Versions) - 1
	if last >= 0 && history.Versions[last].Digest == bundle.Digest {
		history.Versions[last].Groups = bundle.Groups
		return history.Versions[last], r.bundles.put(key, history)
	}
	own := r.find(user, reference{owner: user.Name})
	if len(own) >= maxBundlesPerUser || len(history.Versions) >= maxVersions {
		return nil, refusal.OverLimit.Errorf(
			"a user may keep %d bundles, and %d versions of one; remove some with: bobbin bundle rm",
			maxBundlesPerUser, maxVersions)
	}
	history.LastVersion++
	bundle.Version = history.LastVersion
	history.Versions = append(history.Versions, bundle)
	return bundle, r.bundles.put(key, history)
}

// Bundles lists those that a user may run, by owner, name and version.
func (r *Registry) Bundles(user *pb.User) (bundles []*pb.Bundle) {
	all := r.bundles.all()
	for _, key := range slices.Sorted(maps.Keys(all)) {
		for _, bundle := range all[key].Versions {
			if user.Admin || sharedWith(bundle, user) {
				bundles = append(bundles, bundle)
			}
		}
	}
	return bundles
}

func sharedWith(bundle *pb.Bundle, user *pb.User) bool {
	isMember := func(group string) bool { return slices.Contains(user.Groups, group) }
	return bundle.Owner == user.Name || slices.ContainsFunc(bundle.Groups, isMember)
}

// Bundle returns the latest version that a reference stands for.
func (r *Registry) Bundle(user *pb.User, text string) (*pb.Bundle, error) {
	versions, err := r.resolve(user, text)
	if err != nil {
		return nil, err
	}
	return versions[len(versions)-1], nil
}

// RemoveBundle removes all the versions that a reference stands for.
func (r *Registry) RemoveBundle(user *pb.User, text string) ([]*pb.Bundle, error) {
	defer r.writeForTenant()()
	versions, err := r.resolve(user, text)
	if err != nil {
		return nil, err
	}
	key := versions[0].Owner + "/" + versions[0].Name
	if versions[0].Owner != user.Name && !user.Admin {
		return nil, refusal.Forbidden.Errorf("only its owner may remove %s", key)
	}
	history := r.bundles.draft(key)
	history.Versions = slices.DeleteFunc(history.Versions, func(kept *pb.Bundle) bool {
		return slices.ContainsFunc(versions, func(gone *pb.Bundle) bool { return gone.Version == kept.Version })
	})
	if len(history.Versions) == 0 {
		return versions, r.bundles.remove(key)
	}
	return versions, r.bundles.put(key, history)
}

// A reference is [OWNER/]NAME[@VERSION]. What is left out matches anything.
type reference struct {
	owner, name string
	version     int32
}

func parseReference(text string) (ref reference, err error) {
	rest, version, hasVersion := strings.Cut(text, "@")
	ref.name = rest
	if strings.Contains(rest, "/") {
		ref.owner, ref.name, _ = strings.Cut(rest, "/")
	}
	n, versionErr := strconv.ParseInt(version, 10, 32)
	ref.version = int32(n)
	badVersion := hasVersion && (versionErr != nil || n <= 0)
	if badVersion || ids.CheckName("bundle", ref.name) != nil {
		return ref, refusal.Invalid.Errorf("%.200q is not a bundle's name, like wordcount, wordcount@2 or ana/wordcount",
			text)
	}
	return ref, nil
}

func (ref reference) matches(b *pb.Bundle) bool {
	return (ref.owner == "" || ref.owner == b.Owner) &&
		(ref.name == "" || ref.name == b.Name) &&
		(ref.version == 0 || ref.version == b.Version)
}

// find returns the versions that match a reference, among those that the user may run.
func (r *Registry) find(user *pb.User, ref reference) []*pb.Bundle {
	return slices.DeleteFunc(r.Bundles(user), func(b *pb.Bundle) bool {
		// An administrator sees every bundle, but gets one that is not shared only by naming its owner.
		reachable := ref.owner != "" || sharedWith(b, user)
		return !reachable || !ref.matches(b)
	})
}

// resolve returns one or more versions of a single bundle, oldest first.
func (r *Registry) resolve(user *pb.User, text string) ([]*pb.Bundle, error) {
	ref, err := parseReference(text)
	if err != nil {
		return nil, err
	}
	if ref.owner == "" && r.bundles.get(user.Name+"/"+ref.name) != nil {
		ref.owner = user.Name
	}
	found := r.find(user, ref)
	if len(found) == 0 {
		return nil, refusal.NotFound.Errorf("there is no bundle %s that you may use", text)
	}
	if first, last := found[0].Owner, found[len(found)-1].Owner; first != last {
		return nil, refusal.WrongState.Errorf("both %s and %s share a bundle called %s; name one, like %[1]s/%[3]s",
			first, last, ref.name)
	}
	return found, nil
}
