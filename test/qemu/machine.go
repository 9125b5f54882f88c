//go:build linux

package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"syscall"
)

const (
	emulator      = "qemu-system-x86_64"
	kernelPackage = "linux-image-cloud-amd64"
	diskSize      = 2 << 30
)

// fetchKernel unpacks the kernel that kernelPackage depends on into the user's
// cache folder, once for each version.
func fetchKernel(ctx context.Context) (string, error) {
	dependencies, err := command(ctx, "", "apt-cache", "depends", kernelPackage)
	if err != nil {
		return "", err
	}
	match := regexp.MustCompile(`linux-image-(\d\S*)`).FindStringSubmatch(dependencies)
	if match == nil {
		return "", fmt.Errorf("apt knows no kernel that %s depends on", kernelPackage)
	}
	name, image := match[0], "vmlinuz-"+match[1]
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	cache = filepath.Join(cache, "bobbin-qemu")
	kernel := filepath.Join(cache, image)
	if _, err := os.Stat(kernel); err == nil {
		return kernel, nil
	}
	if err := os.MkdirAll(cache, 0o755); err != nil {
		return "", err
	}
	work, err := os.MkdirTemp(cache, "download-")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(work)
	if _, err := command(ctx, work, "apt-get", "download", name); err != nil {
		return "", err
	}
	if _, err := command(ctx, work, "sh", "-c", "dpkg-deb -x *.deb ."); err != nil {
		return "", err
	}
	return kernel, os.Rename(filepath.Join(work, "boot", image), kernel)
}

// boot runs the guest until it powers off. It emulates the processor, so that
// it needs no KVM and behaves alike everywhere.
func boot(ctx context.Context, kernel, image, disk string, console io.Writer) error {
	if err := errors.Join(os.WriteFile(disk, nil, 0o600), os.Truncate(disk, diskSize)); err != nil {
		return err
	}
	cmd := exec.CommandContext(ctx, emulator,
		"-accel", "tcg,thread=multi", "-cpu", "max", "-smp", "2", "-m", "2048", "-nic", "none", "-nographic", "-no-reboot",
		// NVMe is the one disk driver that this kernel has built in.
		"-drive", "if=none,id=disk,format=raw,cache=unsafe,file="+filepath.Base(disk), "-device", "nvme,drive=disk,serial=bobbin",
		"-kernel", kernel, "-initrd", image, "-append", "console=ttyS0 panic=-1 quiet no_timer_check mitigations=off",
	)
	cmd.Dir = filepath.Dir(disk)
	cmd.Stdout, cmd.Stderr = console, console
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("%s: %w", emulator, cmp.Or(context.Cause(ctx), err))
	}
	return nil
}
