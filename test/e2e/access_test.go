package e2e

import (
	"strings"
	"testing"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
)

// An access rule says what each caller gets for one request. Those that it does
// not name are refused, and no refusal may give away the owner's data.
type access struct {
	// body is JSON. Words that start with $ stand for the fixtures of [stage].
	body string
	// allowed callers get then, where zero is success. Destructive calls carry a
	// fault that shows only once the caller is past all checks of their rights.
	allowed string
	then    connect.Code
	// hidden callers are told that there is no such thing.
	hidden string
}

const (
	users    = "owner tenant admin"
	owners   = "owner admin"
	masters  = "master foreign-master"
	everyone = users + " " + masters + " task node joiner nobody"
	itsApp   = `{"applicationId": "$APP"}`
	itsLog   = `{"range": {"containerId": "$TASK", "stream": "LOG_STREAM_STDOUT"}}`
)

// rpcAccess has a rule for every RPC, by service and method.
var rpcAccess = map[string]access{
	"ClientService.Whoami":             {allowed: users},
	"ClientService.SubmitApplication":  {allowed: users, then: connect.CodeInvalidArgument},
	"ClientService.RunJob":             {allowed: users, then: connect.CodeInvalidArgument},
	"ClientService.PreviewResult":      {body: itsApp, allowed: owners, hidden: "tenant", then: connect.CodeFailedPrecondition},
	"ClientService.ListResult":         {body: itsApp, allowed: owners, hidden: "tenant", then: connect.CodeFailedPrecondition},
	"ClientService.ListCache":          {allowed: users},
	"ClientService.ClearCache":         {allowed: users},
	"ClientService.GetApplication":     {body: itsApp, allowed: owners, hidden: "tenant"},
	"ClientService.WatchApplication":   {body: itsApp, allowed: owners, hidden: "tenant"},
	"ClientService.ExplainApplication": {body: itsApp, allowed: owners, hidden: "tenant"},
	"ClientService.UpdateApplication":  {body: itsApp, allowed: owners, hidden: "tenant"},
	"ClientService.KillApplication":    {body: `{"applicationId": "$SPARE"}`, allowed: owners, hidden: "tenant"},
	"ClientService.ListApplications":   {allowed: users},
	"ClientService.CallMaster": {body: `{"applicationId": "$APP", "call": {"method": "POST"}}`, allowed: owners,
		then: connect.CodeInvalidArgument, hidden: "tenant"},
	"ClientService.AttachMaster":   {body: itsApp, allowed: "owner", then: connect.CodeFailedPrecondition, hidden: "tenant"},
	"ClientService.ReadLog":        {body: itsLog, allowed: owners, hidden: "tenant"},
	"ClientService.ListTasks":      {body: itsApp, allowed: owners, hidden: "tenant"},
	"ClientService.SummarizeTasks": {body: itsApp, allowed: owners, hidden: "tenant"},
	"ClientService.GetCluster":     {allowed: users},
	"ClientService.GetNode":        {body: `{"name": "node-1"}`, allowed: users},
	"ClientService.ListNodes":      {allowed: users},
	"ClientService.ListQueues":     {allowed: users},
	"ClientService.PushBundle":     {body: `{"name": "again", "digest": "$BLOB"}`, allowed: "owner", hidden: "tenant admin"},
	"ClientService.GetBundle":      {body: `{"reference": "owner/kept"}`, allowed: owners, hidden: "tenant"},
	"ClientService.ReleaseBlobs":   {body: itsApp, allowed: owners, hidden: "tenant", then: connect.CodeFailedPrecondition},
	"ClientService.ListBundles":    {allowed: users},
	"ClientService.RemoveBundle":   {body: `{"reference": "owner/spare-$CALLER"}`, allowed: owners, hidden: "tenant"},

	"TokenService.CreateToken": {body: `{"user": "owner", "name": "ci"}`, allowed: owners},
	"TokenService.ListTokens":  {body: `{"user": "owner"}`, allowed: owners},
	"TokenService.RevokeToken": {body: `{"id": "none"}`, allowed: users, then: connect.CodeNotFound},

	"LoginService.DescribeLogin": {allowed: everyone},
	"LoginService.BeginLogin":    {allowed: everyone, then: connect.CodeFailedPrecondition}, // there is no provider
	"LoginService.FinishLogin":   {allowed: everyone, then: connect.CodeFailedPrecondition},

	"SecretService.SetSecret":    {body: `{"name": "key", "value": "aHVzaA=="}`, allowed: users},
	"SecretService.ListSecrets":  {allowed: users},
	"SecretService.RemoveSecret": {body: `{"name": "none"}`, allowed: users, then: connect.CodeNotFound},

	"StorageService.ListEndpoints": {allowed: users},
	"StorageService.SetCredential": {body: `{"endpoint": "none"}`, allowed: users, then: connect.CodeNotFound},

	"AdminService.ReloadQueues":     {allowed: "admin"},
	"AdminService.GetConfig":        {allowed: "admin"},
	"AdminService.ResetQueue":       {body: `{"queue": "default"}`, allowed: "admin"},
	"AdminService.SetQueueState":    {body: `{"queue": "default"}`, allowed: "admin"},
	"AdminService.EditQueueACL":     {body: `{"queue": "default"}`, allowed: "admin"},
	"AdminService.EditDataAccess":   {body: `{"user": "owner"}`, allowed: "admin"},
	"AdminService.AddUser":          {body: `{"name": "new"}`, allowed: "admin"},
	"AdminService.UpdateUser":       {body: `{"name": "owner"}`, allowed: "admin"},
	"AdminService.ListUsers":        {allowed: "admin"},
	"AdminService.RevokeUser":       {body: `{"name": "none"}`, allowed: "admin", then: connect.CodeNotFound},
	"AdminService.RemoveUser":       {body: `{"name": "none"}`, allowed: "admin", then: connect.CodeNotFound},
	"AdminService.RotateUser":       {body: `{"name": "none"}`, allowed: "admin", then: connect.CodeNotFound},
	"AdminService.CreateJoinToken":  {body: `{"node": "new"}`, allowed: "admin"},
	"AdminService.EditNodeLists":    {allowed: "admin"},
	"AdminService.SetNodeLabel":     {body: `{"node": "node-1", "label": "real"}`, allowed: "admin"},
	"AdminService.DecommissionNode": {body: `{"node": "none"}`, allowed: "admin", then: connect.CodeNotFound},
	"AdminService.CordonNode":       {body: `{"node": "none"}`, allowed: "admin", then: connect.CodeNotFound},
	"AdminService.DrainNode":        {body: `{"node": "none"}`, allowed: "admin", then: connect.CodeNotFound},
	"AdminService.UncordonNode":     {body: `{"node": "node-1"}`, allowed: "admin"},
	"AdminService.GetUsage":         {allowed: "admin"},
	"AdminService.PreemptContainer": {body: `{"containerId": "$ENDED-not"}`, allowed: "admin", then: connect.CodeNotFound},
	"AdminService.ReadAudit":        {allowed: "admin"},

	"MasterService.RegisterMaster":    {body: `{"trackingUrl": "javascript:"}`, allowed: masters, then: connect.CodeInvalidArgument},
	"MasterService.Allocate":          {allowed: masters, then: connect.CodeAborted},
	"MasterService.ListPlaces":        {allowed: masters},
	"MasterService.AwaitEvents":       {allowed: masters, then: connect.CodeAborted},
	"MasterService.SaveCheckpoint":    {body: `{"entries": [{"key": "k", "value": "dg=="}]}`, allowed: masters},
	"MasterService.BeginCommit":       {allowed: masters},
	"MasterService.GetLiveness":       {allowed: masters, then: connect.CodeInvalidArgument},
	"MasterService.LoadCheckpoint":    {allowed: masters},
	"MasterService.AwaitCall":         {body: `{"wait": "0s"}`, allowed: masters},
	"MasterService.AnswerCall":        {allowed: masters, then: connect.CodeInvalidArgument},
	"MasterService.FinishApplication": {allowed: masters, then: connect.CodeInvalidArgument},

	"AuthorityService.GetAuthority":    {allowed: users + " node joiner"},
	"AuthorityService.ReportAuthority": {allowed: "node", then: connect.CodeInvalidArgument},
	"AuthorityService.GetRotation":     {allowed: "admin"},
	"AuthorityService.ForgetManager":   {allowed: "admin", then: connect.CodeNotFound},

	"TrackerService.JoinCluster":      {body: `{"node": "joiner"}`, allowed: "joiner", then: connect.CodeInvalidArgument},
	"TrackerService.RenewCertificate": {allowed: "node", then: connect.CodeInvalidArgument},
	"TrackerService.RegisterNode":     {allowed: "node", then: connect.CodeInvalidArgument},
	"TrackerService.Heartbeat":        {allowed: "node", then: connect.CodeAborted},
	"TrackerService.AwaitOrders":      {allowed: "node", then: connect.CodeAborted},
	"TrackerService.UnregisterNode":   {allowed: "node", then: connect.CodeAborted},
	"TrackerService.GetPolicy":        {body: itsApp, allowed: "node"},
	"TrackerService.GetStorageLogin":  {body: itsApp, allowed: "node", then: connect.CodeInvalidArgument},
	"TrackerService.GetSecrets":       {body: `{"containerId": "$MASTER"}`, allowed: "node"},
	"TrackerService.Locate":           {body: `{"masterOf": "$APP"}`, allowed: "node"},
	"TrackerService.RenewTokens":      {allowed: "node"},

	"ContainerService.StartContainer": {body: `{"token": "$USED", "launch": {"native": {"argv": ["true"]}}}`,
		allowed: "master", then: connect.CodeAlreadyExists},
	"ContainerService.StartContainers":  {allowed: masters}, // Each start is then judged like a single one.
	"ContainerService.StopContainer":    {body: `{"containerId": "$ENDED"}`, allowed: "master"},
	"ContainerService.GetContainer":     {body: `{"containerId": "$TASK"}`, allowed: "master"},
	"ContainerService.ReadContainerLog": {body: itsLog, allowed: "master"},
}

// managerRoutes and nodeRoutes have a rule for every route that is no RPC.
var managerRoutes = map[string]access{
	"POST /reuse/notes":                    {}, // These three are for MapReduce jobs.
	"POST /reuse/ranges":                   {},
	"PUT /reuse/$BLOB":                     {},
	"GET /results/$APP":                    {allowed: owners, hidden: "tenant", then: connect.CodeFailedPrecondition},
	"GET /results/$APP/part":               {allowed: owners, hidden: "tenant", then: connect.CodeFailedPrecondition},
	"GET /master/":                         {}, // It is for the tasks of unmanaged masters.
	"GET /blobs/$BLOB":                     {allowed: "owner admin master task", hidden: "tenant foreign-master"},
	"GET /blobs/$BLOB?application=$APP":    {allowed: "owner admin master task", hidden: "tenant foreign-master"},
	"POST /blobs":                          {body: "other bytes", allowed: users},
	"PUT /blobs/$BLOB":                     {body: "other bytes", allowed: users + " task " + masters, then: connect.CodeInvalidArgument},
	"PUT /logs/$TASK":                      {allowed: "node", then: connect.CodeInvalidArgument},
	"PUT /logs/$TASK?stdout=0":             {}, // the task ran on another node
	"GET /livez":                           {allowed: everyone},
	"GET /readyz":                          {allowed: everyone},
	"POST /grpc.health.v1.Health/Check":    {body: "{}", allowed: everyone},
	"GET /metrics":                         {allowed: "admin"},
	"GET /metrics/nodes":                   {allowed: "admin"},
	"GET /metrics/nodes/node-1":            {allowed: "admin"},
	"GET /debug/pprof/heap":                {allowed: "admin"},
	"GET /debug/nodes/node-1/pprof/heap":   {allowed: "admin"},
	"GET /debug/nodes/node-1/pprof/":       {allowed: "admin"},
	"GET /ws/v1/cluster/metrics":           {allowed: users},
	"GET /ws/v1/cluster/apps":              {allowed: users},
	"GET /ws/v1/cluster/apps/$APP":         {allowed: owners, hidden: "tenant"},
	"GET /ws/v1/cluster/apps/$APP/state":   {allowed: owners, hidden: "tenant"},
	"PUT /ws/v1/cluster/apps/$SPARE/state": {body: `{"state": "KILLED"}`, allowed: owners, hidden: "tenant"},
	"GET /admin/backup":                    {allowed: "admin"},

	"GET /cluster":                             {allowed: users},
	"GET /ws/v1/cluster/scheduler":             {allowed: users},
	"GET /ws/v1/cluster/appstatistics":         {allowed: users},
	"GET /ws/v1/cluster/apps/$APP/appattempts": {allowed: owners, hidden: "tenant"},
	"GET /ws/v1/cluster/apps/$APP/queue":       {allowed: owners, hidden: "tenant"},
	"PUT /ws/v1/cluster/apps/$APP/queue":       {body: `{"queue": "default"}`, allowed: owners, hidden: "tenant"},
	"GET /ws/v1/cluster/apps/$APP/priority":    {allowed: owners, hidden: "tenant"},
	"PUT /ws/v1/cluster/apps/$APP/priority":    {body: `{"priority": 0}`, allowed: owners, hidden: "tenant"},

	// The web UI also takes a bearer token. Only its login page and its assets are open.
	"GET /ui/":                       {allowed: users},
	"GET /ui/queues":                 {allowed: users},
	"GET /ui/nodes":                  {allowed: users},
	"GET /ui/nodes/node-1":           {allowed: users},
	"GET /ui/apps":                   {allowed: users},
	"GET /ui/apps/$APP":              {allowed: owners, hidden: "tenant"},
	"GET /ui/apps/$APP/tasks":        {allowed: owners, hidden: "tenant"},
	"GET /ui/apps/$APP/containers":   {allowed: owners, hidden: "tenant"},
	"GET /ui/apps/$APP/kill":         {allowed: owners, hidden: "tenant"},
	"POST /ui/apps/$SPARE/kill":      {allowed: owners, hidden: "tenant"},
	"GET /ui/logs/$TASK":             {allowed: owners, hidden: "tenant"},
	"GET /ui/logs/$TASK/stdout":      {allowed: owners, hidden: "tenant"},
	"GET /ui/run":                    {allowed: users},
	"POST /ui/run":                   {allowed: users, then: connect.CodeUnknown}, // the form again, as a 400
	"POST /ui/blobs":                 {body: "other bytes", allowed: users},
	"GET /ui/bundles":                {allowed: users},
	"GET /ui/usage":                  {allowed: "admin"},
	"GET /ui/audit":                  {allowed: "admin"},
	"GET /ui/apps/$APP/move":         {allowed: owners, hidden: "tenant"},
	"GET /ui/apps/$APP/result":       {allowed: owners, hidden: "tenant", then: connect.CodeUnknown},
	"GET /ui/apps/$APP/download":     {allowed: owners, hidden: "tenant", then: connect.CodeUnknown},
	"GET /ui/nodes/node-1/drain":     {allowed: "admin"},
	"POST /ui/nodes/node-1/uncordon": {allowed: "admin"},
	"POST /ui/queues/default/start":  {allowed: "admin"},
}

var nodeRoutes = map[string]access{
	// Both go by the token alone, so there is no way to name another application.
	"GET /aux/none/":        {hidden: "master task foreign-master"},
	"GET /livez":            {allowed: everyone},
	"GET /readyz":           {allowed: everyone},
	"GET /metrics":          {},
	"GET /debug/pprof/heap": {},
	"GET /master/":          {allowed: "master task foreign-master", then: connect.CodeUnavailable},
}

func TestEveryCallerAgainstEveryRoute(t *testing.T) {
	s := newStage(t)
	ruled := 0
	protoregistry.GlobalFiles.RangeFilesByPackage("bobbin.v1", func(file protoreflect.FileDescriptor) bool {
		for i := range file.Services().Len() {
			service := file.Services().Get(i)
			for j := range service.Methods().Len() {
				method := service.Methods().Get(j).Name()
				rule, ok := rpcAccess[string(service.Name()+"."+method)]
				if !ok {
					t.Errorf("%s.%s has no rule in rpcAccess", service.Name(), method)
					continue
				}
				ruled++
				if rule.body == "" {
					rule.body = "{}"
				}
				s.check(service.Name() == "ContainerService", "POST /"+string(service.FullName())+"/"+string(method), rule)
			}
		}
		return true
	})
	if ruled != len(rpcAccess) {
		t.Errorf("%d RPCs have a rule, but there are %d rules", ruled, len(rpcAccess))
	}
	for route, rule := range managerRoutes {
		s.check(false, route, rule)
	}
	for route, rule := range nodeRoutes {
		s.check(true, route, rule)
	}
}

func among(names, name string) bool { return strings.Contains(" "+names+" ", " "+name+" ") }

func (s *stage) check(onNode bool, route string, rule access) {
	s.each(func(who *actor) {
		want := connect.CodePermissionDenied
		switch {
		case among(rule.allowed, who.name):
			want = rule.then
		case among(rule.hidden, who.name):
			want = connect.CodeNotFound
		case who.name == "nobody", onNode && !who.container: // a node knows only containers' tokens
			want = connect.CodeUnauthenticated
		}
		method, path, _ := strings.Cut(route, " ")
		var got connect.Code
		answer, err := s.request(who, onNode, method, path, rule.body)
		if err != nil {
			got, answer = connect.CodeOf(err), err.Error()
		}
		if got != want {
			s.t.Errorf("%s as %s: got %.200s, want code %d (%[4]v)", route, who.name, answer, want)
		}
		if entitled := among("owner admin master task", who.name); !entitled && strings.Contains(answer, private) {
			s.t.Errorf("%s shows %s the owner's data: %.200s", route, who.name, answer)
		}
	})
}
