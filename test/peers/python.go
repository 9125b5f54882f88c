package peers

import (
	"context"
	"fmt"
	"hash/crc32"
	"os/exec"
	"path/filepath"
	"slices"
)

// DuckDBVersion is the release that [InstallPython] gets.
const DuckDBVersion = "2.0.1"

const pandas, mypy, pytest = "pandas==3.1.2", "mypy==2.5.0", "pytest==9.2.0"

var pythonPackages = []string{
	"duckdb==" + DuckDBVersion, "pyarrow==27.0.0", "pyspark==" + SparkVersion, "tpchgen-cli==4.0.0", mypy, "ruff==0.17.8",
	pandas, "polars==2.2.0", pytest, "componentize-py==0.25.1",
}

// InstallPython returns the folder of programs of a virtual environment with packages from PyPI.
// Its python has duckdb, pyarrow, pandas, polars and pyspark, and beside that are tpchgen-cli, componentize-py and the linters.
// Installing them takes python3 with venv, and pyspark needs a JDK.
func InstallPython(ctx context.Context) (string, error) {
	return installVenv(ctx, pythonPackages, "--no-compile")
}

// InstallPandas is [InstallPython] for an environment with only pandas and what that needs.
func InstallPandas(ctx context.Context) (string, error) { return installVenv(ctx, []string{pandas}) }

// Schedulers are the packages of [InstallSchedulers].
var Schedulers = []string{"ray==2.61.0", dask, "hyperqueue==0.27.0"}

const dask = "distributed==2026.11.0"

// InstallSchedulers is [InstallPython] for an environment with Ray, Dask and HyperQueue.
func InstallSchedulers(ctx context.Context) (string, error) { return installVenv(ctx, Schedulers) }

// InstallClient is [InstallPython] for an environment with what Bobbin's Python client and its Dask cluster
// need, and the programs that generate, check and test them.
func InstallClient(ctx context.Context) (string, error) {
	return installVenv(ctx, []string{
		"connectrpc==0.13.0", "protoc-gen-connectrpc==0.13.0", "protoc-gen-py==0.7.0", "pyyaml==6.0.5", "types-PyYAML==6.0.12.20261229",
		dask, "bokeh==3.9.2", "cryptography==51.0.1", mypy, pytest,
	})
}

// InstallYARNClient is [InstallPython] for an environment with yarn-api-client, a client of Hadoop's REST routes.
func InstallYARNClient(ctx context.Context) (string, error) {
	return installVenv(ctx, []string{"yarn-api-client==1.0.3", "requests==2.34.2"})
}

func installVenv(ctx context.Context, packages []string, options ...string) (string, error) {
	listSum := crc32.ChecksumIEEE(fmt.Append(nil, packages)) // so that a change to the list installs afresh
	home, err := install(fmt.Sprintf("python-%08x", listSum), func(home string) error {
		if err := Run(exec.CommandContext(ctx, "python3", "-m", "venv", home)); err != nil {
			return err
		}
		args := slices.Concat([]string{"install", "--quiet"}, options, packages)
		return Run(exec.CommandContext(ctx, filepath.Join(home, "bin", "pip"), args...))
	})
	return filepath.Join(home, "bin"), err
}
