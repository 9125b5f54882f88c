package peers

import (
	"context"
	"path/filepath"
)

// SparkVersion is the release that [InstallSpark] gets from conda-forge.
const SparkVersion = "4.1.2"

// InstallSpark returns Spark's home, which holds bin and jars. It needs micromamba.
func InstallSpark(ctx context.Context) (string, error) {
	prefix, err := install("spark-"+SparkVersion, func(prefix string) error {
		// Jobs in Java need none of Python's packages, and without Python the package lands at the top of the prefix.
		return fromCondaForge(ctx, prefix, "--no-deps", "pyspark="+SparkVersion)
	})
	return filepath.Join(prefix, "pyspark"), err
}
