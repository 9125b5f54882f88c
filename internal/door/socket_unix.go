//go:build unix

package door

import (
	"fmt"
	"net"
	"os"
	"syscall"
)

// Pair makes a door. The caller closes both files, once it has handed them on.
func Pair() (container, agent *os.File, err error) { return socketPair(syscall.SOCK_DGRAM) }

func socketPair(kind int) (a, b *os.File, err error) {
	// Not every system can set close-on-exec in the same call.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	fds, err := syscall.Socketpair(syscall.AF_UNIX, kind, 0)
	if err != nil {
		return nil, nil, fmt.Errorf("make a socket pair: %w", err)
	}
	syscall.CloseOnExec(fds[0])
	syscall.CloseOnExec(fds[1])
	return os.NewFile(uintptr(fds[0]), "door"), os.NewFile(uintptr(fds[1]), "door"), nil
}

// StreamPair makes a connection. Its far end is a file, to be passed to another process.
func StreamPair() (near *net.UnixConn, far *os.File, err error) {
	file, far, err := socketPair(syscall.SOCK_STREAM)
	if err != nil {
		return nil, nil, err
	}
	defer file.Close()
	if near, err = unixConn(file); err != nil {
		far.Close()
		return nil, nil, err
	}
	return near, far, nil
}

// send writes data, with a copy of file's descriptor if there is a file.
func send(conn *net.UnixConn, data []byte, file *os.File) error {
	var rights []byte
	if file != nil {
		rights = syscall.UnixRights(int(file.Fd()))
	}
	n, _, err := conn.WriteMsgUnix(data, rights, nil)
	if err == nil && n < len(data) {
		_, err = conn.Write(data[n:])
	}
	return err
}

// receive reads one byte, and the descriptor that came with it, if any.
func receive(conn *net.UnixConn, name string) (byte, *os.File, error) {
	var data [1]byte
	control := make([]byte, syscall.CmsgSpace(4))
	_, n, flags, _, err := conn.ReadMsgUnix(data[:], control)
	if err != nil {
		return 0, nil, err
	}
	if flags&syscall.MSG_CTRUNC != 0 {
		return 0, nil, syscall.EMFILE
	}
	messages, err := syscall.ParseSocketControlMessage(control[:n])
	if err != nil || len(messages) == 0 {
		return data[0], nil, err
	}
	fds, err := syscall.ParseUnixRights(&messages[0])
	if err != nil {
		return 0, nil, err
	}
	return data[0], os.NewFile(uintptr(fds[0]), name), nil
}
