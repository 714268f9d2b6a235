package ring

import (
	"context"
	"encoding/binary"
	"errors"
	"net"
)

// A Refusal is the daemon's reason for not giving a ring.
type Refusal struct {
	Reason  uint16
	Message string
}

func (r *Refusal) Error() string { return r.Message }

// Attach asks the daemon on the socket for a ring, which then owns the socket.
// If it fails, it closes the socket.
func Attach(ctx context.Context, socket *net.UnixConn) (*Ring, error) {
	stop := context.AfterFunc(ctx, func() { socket.Close() })
	shared, err := handshake(socket)
	if !stop() {
		if err == nil {
			unmap(shared)
		}
		return nil, errors.New("it did not answer in time")
	}
	if err != nil {
		socket.Close()
		return nil, err
	}
	return &Ring{socket: socket, shared: shared}, nil
}

func hello() []byte {
	lowest := binary.LittleEndian.AppendUint32([]byte(magic), version)
	return binary.LittleEndian.AppendUint32(lowest, version)
}

var errLayout = errors.New("it sent a ring of another layout")

func checkWelcome(welcome *[welcomeBytes]byte) error {
	if string(welcome[:8]) != magic {
		return errors.New("something else is listening there")
	}
	if reason := binary.LittleEndian.Uint16(welcome[12:]); reason != 0 {
		size, message := binary.LittleEndian.Uint16(welcome[14:]), welcome[16:]
		return &Refusal{reason, string(message[:min(int(size), len(message))])}
	}
	if binary.LittleEndian.Uint32(welcome[8:]) != version {
		return errLayout
	}
	return nil
}
