"""Stands between a client and its daemon as a gRPC server, to alter reads and break them off."""

import contextlib
import itertools
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import grpc

from firmlog.v1 import firmlog_pb2 as pb

_SERVICE = "firmlog.v1.LogService"
_OPTIONS = [("grpc.enable_http_proxy", 0), ("grpc.so_reuseport", 0)]


@contextlib.contextmanager
def go_between(target: str, *, breaks_from: int = 0, old_from: int = 0) -> Iterator[str]:
    """Gives an address that serves GetInfo and Read.

    With `breaks_from`, the first read loses its daemon after so many responses, and each
    later one after one more. With `old_from`, the reads from that one on, counted from 1,
    reach what seems to be a daemon that knows nothing of searches.
    """
    numbers = itertools.count(1)

    def get_info(request: bytes, _: grpc.ServicerContext) -> Any:
        ask: Any = channel.unary_unary(f"/{_SERVICE}/GetInfo")
        return ask(request)

    def read(encoded: bytes, context: grpc.ServicerContext) -> Iterator[bytes]:
        number, request = next(numbers), pb.ReadRequest.FromString(encoded)
        if 0 < old_from <= number:
            request.ClearField("filters")
            request.ClearField("reverse")
        start: Any = channel.unary_stream(f"/{_SERVICE}/Read")
        call = start(request.SerializeToString())
        context.add_callback(call.cancel)
        for count, response in enumerate(call, 1):
            yield response
            if breaks_from and count == breaks_from + number - 1:
                context.abort(grpc.StatusCode.UNAVAILABLE, "broken off")

    methods: dict[str, Any] = {
        "GetInfo": grpc.unary_unary_rpc_method_handler(get_info),
        "Read": grpc.unary_stream_rpc_method_handler(read),
    }
    with grpc.insecure_channel(target, _OPTIONS) as channel, ThreadPoolExecutor(8) as threads:
        handler = grpc.method_handlers_generic_handler(_SERVICE, methods)
        server = grpc.server(threads, [handler], options=_OPTIONS)
        port = server.add_insecure_port("127.0.0.1:0")
        server.start()
        try:
            yield f"127.0.0.1:{port}"
        finally:
            server.stop(None).wait()
