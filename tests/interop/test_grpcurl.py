"""What tests/server leaves out: grpcurl with TLS, a deadline and descriptions."""

from pathlib import Path

from harness import output, run
from scenes import serving


def test_grpcurl(keys: Path) -> None:
    with serving(keys) as daemon:
        command = "env", "NO_PROXY=*", "grpcurl", f"-cacert={keys}/ca.crt"
        grpcurl = (*command, "-authority=logs.example")
        for service in output(*grpcurl, daemon.tcp, "list").split():
            assert "rpc " in output(*grpcurl, daemon.tcp, "describe", service)
        assert "REASON_FENCED = 7" in output(*grpcurl, daemon.tcp, "describe", "firmlog.v1.Reason")

        method = "firmlog.v1.LogService/"
        output(*grpcurl, '-d={"log": "a"}', daemon.tcp, method + "CreateLog")
        follow = '-d={"log": "a", "follow": true}'
        late = run(*grpcurl, "-max-time=3", follow, daemon.tcp, method + "Read")
        assert '"1"' in late.stdout
        assert "DeadlineExceeded" in late.stderr
