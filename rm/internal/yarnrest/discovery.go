package yarnrest

import (
	"net/http"
	"strings"

	"connectrpc.com/connect"

	"github.com/bobbin-run/bobbin/internal/rpc"
	"github.com/bobbin-run/bobbin/internal/version"
)

// FrontPage is the path of Hadoop's web UI. Clients take the first ResourceManager that answers
// it with 200 for the active one.
const FrontPage = "/cluster"

// FromBrowser reports whether a request is a browser's, for the [FrontPage].
func FromBrowser(r *http.Request) bool {
	return strings.TrimSuffix(r.URL.Path, "/") == FrontPage && strings.Contains(r.Header.Get("Accept"), "text/html")
}

// Standby answers the requests by which clients tell a standby from the active ResourceManager, and
// passes the others to elsewhere. It cannot check credentials, so it says no more than that it is a standby.
func Standby(elsewhere http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.Method + " " + strings.TrimSuffix(r.URL.Path, "/") {
		case "GET " + Root, "GET " + Root + "/info":
			write(w, http.StatusOK, object{"clusterInfo": blankInfo("STANDBY")})
		case "GET " + FrontPage: // A client would follow a redirect, and credit this address with the answer.
			status, body := exception(rpc.Errorf(connect.CodeUnavailable, "this ResourceManager is a standby"))
			write(w, status, body)
		default:
			elsewhere.ServeHTTP(w, r)
		}
	})
}

func blankInfo(haState string) object {
	const unknown = "Unknown"
	return object{
		"id": 0, "startedOn": 0, "state": "STARTED", "haState": haState, "rmStateStoreName": "", "haZooKeeperConnectionState": "",
		"resourceManagerVersion": unknown, "resourceManagerBuildVersion": unknown, "resourceManagerVersionBuiltOn": unknown,
		"hadoopVersion": unknown, "hadoopBuildVersion": unknown, "hadoopVersionBuiltOn": unknown,
	}
}

func info(o Overview) object {
	build, info := version.Read(), blankInfo("ACTIVE")
	info["id"], info["startedOn"], info["rmStateStoreName"] = o.ID, o.Since.UnixMilli(), "local"
	info["resourceManagerVersion"], info["resourceManagerVersionBuiltOn"] = build.Version, build.Time
	info["resourceManagerBuildVersion"] = strings.TrimSpace("Bobbin " + build.Version + " " + build.Commit)
	if o.OnEtcd {
		info["rmStateStoreName"], info["haZooKeeperConnectionState"] = "etcd", "CONNECTED"
	}
	return object{"clusterInfo": info}
}
