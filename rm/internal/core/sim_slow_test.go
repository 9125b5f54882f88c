//go:build slow

package core

import "testing"

func TestSimulationOfMoreSeeds(t *testing.T) { simulateSeeds(t, uint64(*seeds), 200) }
