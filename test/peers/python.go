package peers

import (
	"context"
	"fmt"
	"hash/crc32"
	"os/exec"
	"path/filepath"
)

// DuckDBVersion is the release that [InstallPython] gets.
const DuckDBVersion = "2.0.1"

var pythonPackages = []string{
	"duckdb==" + DuckDBVersion, "pyarrow==27.0.0", "pyspark==" + SparkVersion, "tpchgen-cli==4.0.0", "mypy==2.5.0", "ruff==0.17.8",
}

// InstallPython returns the folder of programs of a virtual environment with packages from PyPI.
// Its python has duckdb, pyarrow and pyspark, and beside that are tpchgen-cli, mypy and ruff.
// Installing them takes python3 with venv, and pyspark needs a JDK.
func InstallPython(ctx context.Context) (string, error) {
	listSum := crc32.ChecksumIEEE(fmt.Append(nil, pythonPackages)) // so that a change to the list installs afresh
	home, err := install(fmt.Sprintf("python-%08x", listSum), func(home string) error {
		if err := Run(exec.CommandContext(ctx, "python3", "-m", "venv", home)); err != nil {
			return err
		}
		args := append([]string{"install", "--quiet", "--no-compile"}, pythonPackages...)
		return Run(exec.CommandContext(ctx, filepath.Join(home, "bin", "pip"), args...))
	})
	return filepath.Join(home, "bin"), err
}
