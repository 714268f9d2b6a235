package ring

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"syscall"
	"unsafe"
)

// Supported says whether this system has rings.
const Supported = true

func handshake(socket *net.UnixConn) (*mapping, error) {
	// If this fails the daemon has hung up, and may have said why.
	_, _ = socket.Write(hello())

	var welcome [welcomeBytes]byte
	var files []int
	defer func() {
		for _, file := range files {
			syscall.Close(file)
		}
	}()
	control := make([]byte, syscall.CmsgSpace(4))
	for rest := welcome[:]; len(rest) > 0; {
		size, controlSize, _, _, err := socket.ReadMsgUnix(rest, control)
		if errors.Is(err, io.EOF) {
			return nil, errors.New("it hung up")
		} else if err != nil {
			return nil, err
		}
		files = append(files, descriptors(control[:controlSize])...)
		rest = rest[size:]
	}
	if err := checkWelcome(&welcome); err != nil {
		return nil, err
	}
	if len(files) == 0 {
		return nil, errors.New("no ring came; this process may be out of descriptors")
	}
	var info syscall.Stat_t
	if syscall.Fstat(files[0], &info) != nil || info.Size < mappingBytes {
		return nil, errLayout
	}
	memory, err := syscall.Mmap(files[0], 0, mappingBytes,
		syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_SHARED)
	if err != nil {
		return nil, fmt.Errorf("cannot map the ring: %w", err)
	}
	return (*mapping)(unsafe.Pointer(&memory[0])), nil
}

func descriptors(control []byte) (files []int) {
	messages, _ := syscall.ParseSocketControlMessage(control)
	for i := range messages {
		rights, _ := syscall.ParseUnixRights(&messages[i])
		files = append(files, rights...)
	}
	return files
}

func unmap(shared *mapping) {
	if err := syscall.Munmap(unsafe.Slice((*byte)(unsafe.Pointer(shared)), mappingBytes)); err != nil {
		panic(err)
	}
}

// wake ignores failures: a full socket has rung already, and Sleep reports a
// closed one.
func wake(socket *net.UnixConn) {
	if raw, err := socket.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			_ = syscall.Sendto(int(fd), []byte{0}, syscall.MSG_DONTWAIT|syscall.MSG_NOSIGNAL, nil)
		})
	}
}

// YieldCore lets another thread have this core. The daemon may be waiting for it.
func YieldCore() { syscall.RawSyscall(syscall.SYS_SCHED_YIELD, 0, 0, 0) }

// Owner returns the ids of the user and the group that a file belongs to.
func Owner(info fs.FileInfo) (user, group int) {
	stat := info.Sys().(*syscall.Stat_t)
	return int(stat.Uid), int(stat.Gid)
}
