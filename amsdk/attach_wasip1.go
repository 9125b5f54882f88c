package amsdk

import "net/http"

// A guest runs nowhere but in a container.
func defaultClient() (*http.Client, error) { return containerClient() }
