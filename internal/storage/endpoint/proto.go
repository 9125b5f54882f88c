package endpoint

import (
	"cmp"

	pb "github.com/bobbin-run/bobbin/proto/bobbin/v1"
)

// Proto returns c as it travels.
func (c Credential) Proto() *pb.StorageCredential {
	return &pb.StorageCredential{KeyId: c.KeyID, Secret: c.Secret, Token: c.Token}
}

// CredentialOf reverses [Credential.Proto]. Nil is no credential.
func CredentialOf(c *pb.StorageCredential) Credential {
	return Credential{KeyID: c.GetKeyId(), Secret: c.GetSecret(), Token: c.GetToken()}
}

// Proto returns as much of l as a node needs.
func (l Login) Proto() *pb.StorageLogin {
	e := l.Endpoint
	return &pb.StorageLogin{
		Name: l.Name, Kind: e.Kind, Url: e.URL, Ca: e.CA, Region: e.Region, VirtualHosts: e.VirtualHosts,
		Encryption: e.Encryption, KmsKey: e.KMSKey, RequesterPays: e.RequesterPays,
		Standby: e.Standby, Datanodes: e.DataNodes, Umask: e.Umask, User: cmp.Or(e.User, l.User), Credential: l.Credential.Proto(),
	}
}

// LoginOf reverses [Login.Proto].
func LoginOf(l *pb.StorageLogin) Login {
	e := Endpoint{
		Kind: l.GetKind(), URL: l.GetUrl(), CA: l.GetCa(), Region: l.GetRegion(), VirtualHosts: l.GetVirtualHosts(),
		Encryption: l.GetEncryption(), KMSKey: l.GetKmsKey(), RequesterPays: l.GetRequesterPays(),
		Standby: l.GetStandby(), DataNodes: l.GetDatanodes(), Umask: l.GetUmask(),
	}
	return Login{Name: l.GetName(), Endpoint: e, User: l.GetUser(), Credential: CredentialOf(l.GetCredential())}
}
