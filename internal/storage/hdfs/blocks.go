package hdfs

import (
	"net"
	"path"

	"github.com/bobbin-run/bobbin/internal/storage"
	"github.com/bobbin-run/bobbin/internal/storage/remote"
)

// Blocks says where a file's data is.
func (f FS) Blocks(file string) (blocks []storage.Block, err error) {
	err = f.orOlder("GETFILEBLOCKLOCATIONS", file,
		func() (err error) { blocks, err = f.blockLocations(file); return err },
		func() (err error) { blocks, err = f.locatedBlocks(file); return err })
	if err == nil {
		err = checkOrder(blocks)
	}
	if err != nil {
		return nil, remote.Fail("locate", file, err)
	}
	return blocks, nil
}

// checkOrder keeps a server's mistake from the callers, which cut a file at the edges of its blocks.
func checkOrder(blocks []storage.Block) error {
	var end int64
	for _, block := range blocks {
		if block.Start < end || block.End < block.Start {
			return remote.Refusef("the server gave a block from byte %d to %d after one that ends at %d", block.Start, block.End, end)
		}
		end = block.End
	}
	return nil
}

func (f FS) blockLocations(file string) (blocks []storage.Block, err error) {
	var answer struct {
		BlockLocations struct {
			BlockLocation []struct {
				Offset, Length              int64
				Hosts, Names, TopologyPaths []string
			}
		}
	}
	if err := f.do(&answer, "GETFILEBLOCKLOCATIONS", file); err != nil {
		return nil, err
	}
	for _, found := range answer.BlockLocations.BlockLocation {
		block := storage.Block{Start: found.Offset, End: found.Offset + found.Length}
		for i, host := range found.Hosts {
			replica := storage.Replica{Host: host}
			if i < len(found.Names) && i < len(found.TopologyPaths) {
				replica.IP, _, _ = net.SplitHostPort(found.Names[i])
				replica.Rack = path.Dir(found.TopologyPaths[i])
			}
			block.Replicas = append(block.Replicas, replica)
		}
		blocks = append(blocks, block)
	}
	return blocks, nil
}

// locatedBlocks uses the older operation, which every NameNode has for Hadoop's own client.
func (f FS) locatedBlocks(file string) (blocks []storage.Block, err error) {
	var answer struct {
		LocatedBlocks struct {
			LocatedBlocks []struct {
				StartOffset int64
				Block       struct{ NumBytes int64 }
				Locations   []struct{ HostName, IPAddr, NetworkLocation string }
			}
		}
	}
	if err := f.do(&answer, "GET_BLOCK_LOCATIONS", file); err != nil {
		return nil, err
	}
	for _, found := range answer.LocatedBlocks.LocatedBlocks {
		block := storage.Block{Start: found.StartOffset, End: found.StartOffset + found.Block.NumBytes}
		for _, at := range found.Locations {
			block.Replicas = append(block.Replicas, storage.Replica{Host: at.HostName, IP: at.IPAddr, Rack: at.NetworkLocation})
		}
		blocks = append(blocks, block)
	}
	return blocks, nil
}
