//go:build !linux

package ring

import (
	"errors"
	"io/fs"
	"net"
)

// Supported says whether this system has rings. The daemon runs only on Linux.
const Supported = false

func handshake(*net.UnixConn) (*mapping, error) { return nil, errors.ErrUnsupported }

func unmap(*mapping) {}

func wake(*net.UnixConn) {}

// YieldCore is of use only with a ring.
func YieldCore() {}

// Owner returns ids that nobody has.
func Owner(fs.FileInfo) (user, group int) { return -2, -2 }
