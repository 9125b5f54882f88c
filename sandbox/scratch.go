package sandbox

import (
	"time"

	"github.com/bobbin-run/bobbin/internal/resource"
	"github.com/bobbin-run/bobbin/sandbox/internal/pid1"
)

// Scratch returns the scratch disk in use, and its number of files, as last heard by Usage or MeasureScratch.
func (c *Container) Scratch() (size resource.Bytes, files int64) {
	usage := c.measured.Load()
	return min(resource.Bytes(usage.Scratch-usage.Freed), resource.MaxBytes), usage.Files
}

// MeasureScratch brings Scratch up to date. It reports false if that takes over a second, or the container has ended.
func (c *Container) MeasureScratch() bool {
	select {
	case <-c.scratchAnswers: // Discard a late answer to an earlier request.
	default:
	}
	c.ask(pid1.AskScratch)
	select {
	case <-c.scratchAnswers:
		return true
	case <-c.done:
	case <-time.After(usageTimeout):
	}
	return false
}
