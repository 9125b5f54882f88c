package oidctest

import (
	"encoding/base64"
	"encoding/json"
	"maps"
	"net/http"
	"net/http/httptest"
	"strings"

	"github.com/zitadel/oidc/v3/pkg/crypto"
	"github.com/zitadel/oidc/v3/pkg/op"
)

// A Fault spoils the ID tokens that a provider hands out.
type Fault struct {
	// Claims replace those of the token.
	Claims map[string]any
	// Signer signs the token anew. Without one, it keeps the signature that it had.
	Signer *Provider
	// Unsigned makes it a token with the algorithm "none".
	Unsigned bool
}

// Spoil applies a fault from now on, or none if it is nil.
func (p *Provider) Spoil(fault *Fault) { p.fault.Store(fault) }

func (p *Provider) withFaults(tokenEndpoint http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		fault := p.fault.Load()
		if fault == nil {
			tokenEndpoint.ServeHTTP(w, r)
			return
		}
		recorded := httptest.NewRecorder()
		tokenEndpoint.ServeHTTP(recorded, r)
		var answer map[string]any
		p.check(json.Unmarshal(recorded.Body.Bytes(), &answer))
		if token, ok := answer["id_token"].(string); ok {
			answer["id_token"] = p.spoiled(token, fault)
		}
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(recorded.Code)
		p.check(json.NewEncoder(w).Encode(answer))
	}
}

func (p *Provider) spoiled(token string, fault *Fault) string {
	parts := strings.Split(token, ".") // header, payload and signature
	payload, err := base64.RawURLEncoding.DecodeString(parts[1])
	p.check(err)
	claims := map[string]any{}
	p.check(json.Unmarshal(payload, &claims))
	maps.Copy(claims, fault.Claims)
	if fault.Signer != nil {
		key, err := fault.Signer.storage.SigningKey(p.t.Context())
		p.check(err)
		signer, err := op.SignerFromKey(key)
		p.check(err)
		token, err = crypto.Sign(claims, signer)
		p.check(err)
		return token
	}
	payload, err = json.Marshal(claims)
	p.check(err)
	parts[1] = base64.RawURLEncoding.EncodeToString(payload)
	if fault.Unsigned {
		parts[0], parts[2] = base64.RawURLEncoding.EncodeToString([]byte(`{"alg":"none"}`)), ""
	}
	return strings.Join(parts, ".")
}

func (p *Provider) check(err error) {
	if err != nil {
		p.t.Error(err)
	}
}
