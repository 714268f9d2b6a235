"""A distributed worker of Kafka Connect, which keeps all its state in compacted topics."""

import http.client
import json
from pathlib import Path
from typing import Any

from brokers import Broker, java
from harness import PATIENCE_SECONDS, reserved_address
from programs import Program, bodies

SETTINGS = """\
bootstrap.servers={broker}
listeners=http://{address}
group.id=connect
key.converter=org.apache.kafka.connect.storage.StringConverter
value.converter=org.apache.kafka.connect.storage.StringConverter
config.storage.topic=connect-configs
offset.storage.topic=connect-offsets
status.storage.topic=connect-status
config.storage.replication.factor=1
offset.storage.replication.factor=1
status.storage.replication.factor=1
producer.enable.idempotence=true
# These only save time.
offset.flush.interval.ms=500
scheduled.rebalance.max.delay.ms=0
plugin.discovery=service_load
"""
CONNECTOR = "/connectors/lines"


class Worker(Program):
    def __init__(self, directory: Path, broker: Broker, address: str) -> None:
        self._address = address
        config = directory / "worker.properties"
        config.write_text(SETTINGS.format(broker=broker.kafka, address=address))
        command = java("org.apache.kafka.connect.cli.ConnectDistributed", "connect")
        super().__init__(directory / "worker", *command, config)

    def ask(self, method: str, path: str, body: object = None) -> Any:
        """Its answer, or None while it is starting or rebalancing."""
        connection = http.client.HTTPConnection(self._address, timeout=PATIENCE_SECONDS)
        try:
            text = None if body is None else json.dumps(body)
            connection.request(method, path, text, {"Content-Type": "application/json"})
            response = connection.getresponse()
            return json.load(response) if response.status < 300 else None
        except OSError:
            return None
        finally:
            connection.close()

    def await_commit(self, lines: int) -> None:
        def committed() -> list[Any]:
            answer = self.ask("GET", f"{CONNECTOR}/offsets")
            return [each["offset"] for each in answer["offsets"]] if answer else []

        self.wait_until(lambda: committed() == [{"lines": lines}])


def test_a_file_source_carries_on_after_restarts(tmp_path: Path) -> None:
    source = tmp_path / "source"
    lines: list[str] = []

    def write_more() -> None:
        more = [f"line {len(lines) + number}" for number in range(1000)]
        lines.extend(more)
        with source.open("a") as file:
            file.writelines(f"{line}\n" for line in more)

    connector = {
        "connector.class": "dev.firmlog.kafka.FileSource",
        "file": str(source),
        "topic": "lines",
        "topic.creation.default.partitions": 1,
        "topic.creation.default.replication.factor": 1,
    }
    with Broker() as broker, reserved_address() as rest, Worker(tmp_path, broker, rest) as worker:
        write_more()
        worker.wait_until(lambda: worker.ask("PUT", f"{CONNECTOR}/config", connector))
        worker.await_commit(len(lines))
        assert bodies(broker, "lines") == lines

        # Only the daemon's disk now knows of the connector, and how far it got.
        worker.kill()
        broker.restart()
        write_more()
        worker.start()
        worker.await_commit(len(lines))
        assert bodies(broker, "lines") == lines

        # A new worker takes the place of one that left the group.
        worker.stop()
        write_more()
        worker.start()
        worker.await_commit(len(lines))
        assert bodies(broker, "lines") == lines

        broker.kill()
        write_more()
        broker.start()
        worker.await_commit(len(lines))
        # Joining again may restart the task before it commits, and Connect then repeats lines.
        assert list(dict.fromkeys(bodies(broker, "lines"))) == lines

        def states() -> list[str]:
            status = worker.ask("GET", f"{CONNECTOR}/status")
            parts = [status["connector"], *status["tasks"]] if status else []
            return [part["state"] for part in parts]

        worker.wait_until(lambda: states() == ["RUNNING", "RUNNING"])
