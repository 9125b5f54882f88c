package sandbox

// isAsMade is never asked on macOS, where no init is reused.
func isAsMade(string, string) bool { return false }
