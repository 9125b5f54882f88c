// Package fabric is a network of hosts on one machine, each in a network namespace of its own,
// whose links have a set rate and delay. Packets pass through this process, since not every
// kernel has the netem queue. It needs CAP_SYS_ADMIN, /dev/net/tun and iproute2.
package fabric

import (
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

const (
	device = "fabric"
	// A packet is a virtio header and then IPv4. The header lets TCP send 64 KiB at once.
	headerSize  = 10
	lastOctetAt = headerSize + 19 // of the destination's address
	maxPacket   = headerSize + 1<<16
	// maxBacklog is how much may wait for a link. Later packets are dropped.
	maxBacklog = 20 * time.Millisecond
)

// Link is what joins each host to the switch, in both directions. The zero value has no limits.
type Link struct {
	BytesPerSecond float64
	// Delay is from one host to another.
	Delay time.Duration
}

// A Fabric has the calling process as host 0.
type Fabric struct {
	hosts   []*host
	workers sync.WaitGroup

	mu   sync.Mutex
	link Link
}

type host struct {
	tun     *os.File
	jobs    chan func() // for the thread in its namespace
	inbound chan packet

	// The fabric's lock guards these. The times are when each direction of its link is next free.
	sendFree, receiveFree time.Time
	arrivals              []Arrival
}

type packet struct {
	data []byte
	due  time.Time
}

// An Arrival is a packet that a host has received.
type Arrival struct {
	At    time.Time
	Bytes int
}

// Address is that of a host.
func Address(host int) string { return fmt.Sprint("10.77.0.", host+1) }

// New makes so many hosts beside host 0. The process must already have a network namespace to itself.
func New(hosts int) (*Fabric, error) {
	f := &Fabric{}
	for number := range hosts + 1 {
		h := &host{jobs: make(chan func()), inbound: make(chan packet, 4096)}
		f.hosts = append(f.hosts, h)
		go func() {
			runtime.LockOSThread() // for good, so the thread and its namespace end with the goroutine
			for job := range h.jobs {
				job()
			}
		}()
		if err := f.On(number, func() error { return h.plugIn(number) }); err != nil {
			f.Close()
			return nil, fmt.Errorf("make host %d: %w", number, err)
		}
	}
	for _, h := range f.hosts {
		f.workers.Go(func() { f.forward(h) })
		go h.deliver()
	}
	return f, nil
}

// On runs job on a host: processes that it starts are there.
func (f *Fabric) On(host int, job func() error) error {
	done := make(chan error)
	f.hosts[host].jobs <- func() { done <- job() }
	return <-done
}

func (h *host) plugIn(number int) error {
	if number > 0 {
		if err := unix.Unshare(unix.CLONE_NEWNET); err != nil {
			return os.NewSyscallError("unshare", err)
		}
	}
	request, err := unix.NewIfreq(device)
	if err != nil {
		return err
	}
	fd, err := unix.Open("/dev/net/tun", unix.O_RDWR|unix.O_CLOEXEC|unix.O_NONBLOCK, 0)
	if err != nil {
		return fmt.Errorf("open /dev/net/tun: %w", err)
	}
	request.SetUint16(unix.IFF_TUN | unix.IFF_NO_PI | unix.IFF_VNET_HDR)
	if err = unix.IoctlIfreq(fd, unix.TUNSETIFF, request); err == nil {
		err = unix.IoctlSetInt(fd, unix.TUNSETOFFLOAD, unix.TUN_F_CSUM|unix.TUN_F_TSO4)
	}
	h.tun = os.NewFile(uintptr(fd), device)
	for _, args := range [][]string{
		{"link", "set", "lo", "up"}, {"address", "add", Address(number) + "/24", "dev", device}, {"link", "set", device, "up"},
	} {
		if err == nil {
			err = exec.Command("ip", args...).Run()
		}
	}
	return err
}

// Shape sets every link, and forgets the arrivals so far.
func (f *Fabric) Shape(link Link) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.link = link
	for _, h := range f.hosts {
		h.arrivals = nil
	}
}

// Arrivals lists what a host has received, in order.
func (f *Fabric) Arrivals(host int) []Arrival {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.hosts[host].arrivals
}

func (f *Fabric) forward(from *host) {
	buffer := make([]byte, maxPacket)
	for {
		n, err := from.tun.Read(buffer)
		if err != nil {
			return
		}
		number := int(buffer[lastOctetAt]) - 1
		if isIPv4 := buffer[headerSize]>>4 == 4; !isIPv4 || number < 0 || number >= len(f.hosts) {
			continue
		}
		if due, fits := f.schedule(from, f.hosts[number], n); fits {
			f.hosts[number].inbound <- packet{append([]byte(nil), buffer[:n]...), due}
		}
	}
}

// schedule queues a packet on its sender's link, and then on its receiver's.
func (f *Fabric) schedule(from, to *host, size int) (due time.Time, fits bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	now, length := time.Now(), time.Duration(0)
	if f.link.BytesPerSecond > 0 {
		length = time.Duration(float64(size) / f.link.BytesPerSecond * float64(time.Second))
	}
	leaves := later(now, from.sendFree)
	enters := later(now, to.receiveFree)
	if later(leaves, enters).Sub(now) > maxBacklog {
		return due, false
	}
	from.sendFree, to.receiveFree = leaves.Add(length), enters.Add(length)
	due = later(from.sendFree, to.receiveFree).Add(f.link.Delay)
	to.arrivals = append(to.arrivals, Arrival{to.receiveFree, size})
	return due, true
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

func (h *host) deliver() {
	for p := range h.inbound {
		time.Sleep(time.Until(p.due))
		_, _ = h.tun.Write(p.data) // A network may lose packets.
	}
}

// Close removes the hosts. Stop their processes first.
func (f *Fabric) Close() {
	for _, h := range f.hosts {
		h.tun.Close()
	}
	f.workers.Wait()
	for _, h := range f.hosts {
		close(h.inbound)
		close(h.jobs)
	}
}
