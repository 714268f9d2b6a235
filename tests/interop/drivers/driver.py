"""The driver of stock grpcio. ../stock.py defines the protocol."""

import queue
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import grpc

COMPRESSIONS = {"none": None, "gzip": grpc.Compression.Gzip, "deflate": grpc.Compression.Deflate}


def connect(target: str, authority: str) -> grpc.Channel:
    options: list[tuple[str, Any]] = [
        ("grpc.use_local_subchannel_pool", 1),
        ("grpc.keepalive_time_ms", 1500),
        ("grpc.http2.ping_timeout_ms", 10_000),
        ("grpc.http2.max_pings_without_data", 0),
    ]
    if authority == "none":
        return grpc.insecure_channel(target, options)
    options.append(("grpc.ssl_target_name_override", "logs.example"))
    credentials = grpc.ssl_channel_credentials(Path(authority).read_bytes())
    return grpc.secure_channel(target, credentials, options)


def report(receive: Callable[..., bytes], *arguments: Any, **options: Any) -> str:
    try:
        Path("out").write_bytes(receive(*arguments, **options))
    except StopIteration:
        return "0"
    except grpc.RpcError as error:
        failure: Any = error
        trailers = dict(failure.trailing_metadata() or ())
        Path("out").write_bytes(failure.details().encode())
        Path("details").write_bytes(trailers.get("grpc-status-details-bin", b""))
        return str(failure.code().value[0])
    return "message"


def main() -> None:
    channel: Any = None
    stream: Any = None
    requests: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
    for line in sys.stdin:
        answer = "done"
        match line.split():
            case "connect", target, authority:
                if channel:
                    channel.close()
                channel = connect(target, authority)
            case "call", method, millis, compression:
                answer = report(
                    channel.unary_unary(method),
                    Path("in").read_bytes(),
                    int(millis) / 1000,
                    compression=COMPRESSIONS[compression],
                )
            case "open", method, millis, compression:
                requests.put(None)
                requests = queue.SimpleQueue()
                stream = channel.stream_stream(method)(
                    iter(requests.get, None),
                    int(millis) / 1000,
                    compression=COMPRESSIONS[compression],
                )
            case ["send"]:
                requests.put(Path("in").read_bytes())
            case ["finish"]:
                requests.put(None)
            case ["cancel"]:
                stream.cancel()
            case ["next"]:
                answer = report(next, stream)
        print(answer, flush=True)


if __name__ == "__main__":
    main()
