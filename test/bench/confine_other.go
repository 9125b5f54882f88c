//go:build !linux

package main

import (
	"errors"
	"os/exec"
)

var errNotLinux = errors.New("the benchmark runs only on Linux")

func startConfined(*exec.Cmd) error { return errNotLinux }

func raiseLoopback() error { return errNotLinux }

type network struct{}

func (*network) stop() {}

func (*bench) onNetwork() ([]part, error) { return nil, errNotLinux }
