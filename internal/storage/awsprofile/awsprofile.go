// Package awsprofile finds S3 keys where AWS's own tools do, through AWS's SDK: in
// variables, in ~/.aws, by a role, a web identity or single sign-on, or from a program.
// The SDK renews those that expire. The package does not know who may use a profile.
package awsprofile

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials/ec2rolecreds"
	"github.com/aws/aws-sdk-go-v2/credentials/endpointcreds"
	"github.com/aws/aws-sdk-go-v2/credentials/processcreds"
	"github.com/aws/smithy-go/logging"

	"github.com/bobbin-run/bobbin/internal/storage/s3"
)

// Default names what AWS's tools use when no profile is given: the variables,
// the profile in AWS_PROFILE or the default one, and last the machine's own role.
const Default = "default"

const (
	// renewBefore is how long before its end a key is replaced. Nodes go on using a key for some seconds.
	renewBefore    = 5 * time.Minute
	requestTimeout = 30 * time.Second
)

// A Profile is one AWS identity of this process, with its settings.
type Profile struct {
	name   string
	config aws.Config
}

// Load reads variables and files, and asks no server. The log gets the SDK's
// warnings, such as that a key which is still valid could not be renewed.
func Load(ctx context.Context, name string, log *slog.Logger) (Profile, error) {
	options := []func(*config.LoadOptions) error{
		config.WithDefaultRegion(s3.DefaultRegion),
		config.WithDefaultsMode(aws.DefaultsModeStandard), // The mode "auto" would ask the metadata service.
		config.WithHTTPClient(awshttp.NewBuildableClient().WithTimeout(requestTimeout)),
		config.WithCredentialsCacheOptions(func(o *aws.CredentialsCacheOptions) { o.ExpiryWindow = renewBefore }),
		config.WithLogger(logger{log.With("aws_profile", name)}),
	}
	if name != Default {
		options = append(options, config.WithSharedConfigProfile(name))
	}
	loaded, err := config.LoadDefaultConfig(ctx, options...)
	if err != nil {
		return Profile{}, fmt.Errorf("read the AWS settings of the profile %s: %w", name, err)
	}
	p := Profile{name, loaded}
	if name != Default && (p.uses(&ec2rolecreds.Provider{}) || p.uses(&endpointcreds.Provider{})) {
		// The SDK would fall back on the machine's role, which may have far more rights than the profile was to have.
		return Profile{}, fmt.Errorf("the AWS profile %s has no key, role or other source of credentials", name)
	}
	return p, nil
}

func (p Profile) uses(kind aws.CredentialsProvider) bool {
	return aws.IsCredentialsProvider(p.config.Credentials, kind)
}

// MetadataVariable is AWS's switch for EC2's metadata service.
const MetadataVariable = "AWS_EC2_METADATA_DISABLED"

// HasCredentials reports whether a person has given the profile any. If not,
// [Profile.Key] would try EC2's metadata service, which on other machines takes
// seconds and fails. So that counts only if [MetadataVariable] is set to false.
func (p Profile) HasCredentials() bool {
	return !p.uses(&ec2rolecreds.Provider{}) || strings.EqualFold(os.Getenv(MetadataVariable), "false")
}

// Key returns a key that is valid now, and when it expires, if that is known.
func (p Profile) Key(ctx context.Context) (key s3.Key, expires time.Time, err error) {
	found, err := p.config.Credentials.Retrieve(ctx)
	if err != nil {
		return s3.Key{}, time.Time{}, fmt.Errorf("get a key for the AWS profile %s: %w", p.name, redact(err))
	}
	if found.CanExpire {
		expires = found.Expires
	}
	return s3.Key{ID: found.AccessKeyID, Secret: found.SecretAccessKey, SessionToken: found.SessionToken}, expires, nil
}

// Temporary reports whether an error of [Profile.Key] may pass without anyone's help.
func Temporary(err error) bool {
	return errors.Is(err, context.DeadlineExceeded) || retry.IsErrorRetryables(retry.DefaultRetryables).IsErrorRetryable(err).Bool()
}

// redact replaces the error of a credential_process, in which the SDK repeats all that the program printed.
func redact(err error) error {
	if _, ok := errors.AsType[*processcreds.ProviderError](err); ok {
		return errors.New("its credential_process failed or printed no credential: run that program by hand to see why")
	}
	return err
}

type logger struct{ *slog.Logger }

func (l logger) Logf(class logging.Classification, format string, args ...any) {
	if class != logging.Warn {
		return
	}
	for i, arg := range args {
		if err, ok := arg.(error); ok {
			args[i] = redact(err)
		}
	}
	l.Warn("AWS's SDK warns", "warning", fmt.Sprintf(format, args...))
}

// Region is the configured one, or [s3.DefaultRegion].
func (p Profile) Region() string { return p.config.Region }

// URL returns the S3 server that the settings name, or else Amazon's for the region.
func (p Profile) URL(ctx context.Context) string {
	env, shared := p.sources()
	amazon := "https://s3." + p.Region() + ".amazonaws.com"
	if aws.ToBool(cmp.Or(env.IgnoreConfiguredEndpoints, shared.IgnoreConfiguredEndpoints)) {
		return amazon
	}
	fromVariable, _, _ := env.GetServiceBaseEndpoint(ctx, "S3") // Neither of these fails.
	fromFile, _, _ := shared.GetServiceBaseEndpoint(ctx, "S3")
	return cmp.Or(fromVariable, env.BaseEndpoint, fromFile, shared.BaseEndpoint, amazon)
}

// CA returns the PEM text of AWS_CA_BUNDLE or the profile's ca_bundle, if either is set.
func (p Profile) CA() (string, error) {
	env, shared := p.sources()
	file := cmp.Or(env.CustomCABundle, shared.CustomCABundle)
	if file == "" {
		return "", nil
	}
	text, err := os.ReadFile(file)
	return string(text), err
}

func (p Profile) sources() (env config.EnvConfig, shared config.SharedConfig) {
	for _, source := range p.config.ConfigSources {
		switch source := source.(type) {
		case config.EnvConfig:
			env = source
		case config.SharedConfig:
			shared = source
		}
	}
	return env, shared
}
