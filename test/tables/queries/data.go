package queries

import (
	"context"
	"fmt"
	"hash/crc32"
	"os/exec"
	"path/filepath"

	"github.com/bobbin-run/bobbin/test/peers"
)

// GenerateTPCH returns a folder of the cache that holds TABLE.parquet or TABLE.csv for each table of [TPCH].
func GenerateTPCH(ctx context.Context, scale float64, format string) (string, error) {
	programs, err := peers.InstallPython(ctx)
	if err != nil {
		return "", err
	}
	return peers.Cached(fmt.Sprintf("tpch-%g-%s", scale, format), func(dir string) error {
		return peers.Run(exec.CommandContext(ctx, filepath.Join(programs, "tpchgen-cli"), format, "--scale-factor", fmt.Sprint(scale),
			"--tables", "region,nation,supplier,customer,orders,lineitem", "--output-dir", dir))
	})
}

// EdgesPerPage is the mean number of links in a graph from [GenerateGraph].
const EdgesPerPage = 10

// GenerateGraph returns a file of the cache with the edges among up to so many pages, in no order.
//
// Both ends of an edge are powers of even random numbers, so a few pages have very many links: among a
// million, the first is the target of one edge in a hundred. A tenth of the pages link to none.
func GenerateGraph(ctx context.Context, pages int, format string) (string, error) {
	edges := fmt.Sprintf(`SELECT floor(0.9 * %[1]d * (hash(2 * i) / 2 ** 64) ** 2)::BIGINT AS source,
		floor(%[1]d * (hash(2 * i + 1) / 2 ** 64) ** 3)::BIGINT AS target FROM range(%d) AS numbers(i)`, pages, pages*EdgesPerPage)
	name := "edges." + format
	dir, err := peers.Cached(fmt.Sprintf("graph-%08x-%s", crc32.ChecksumIEEE([]byte(edges)), format), func(dir string) error {
		_, err := RunDuckDB(ctx, fmt.Sprintf("COPY (%s) TO %s", edges, Quote(filepath.Join(dir, name))))
		return err
	})
	return filepath.Join(dir, name), err
}
