"""An order system. Run any number of copies of `bill` and `ship`, and kill them at will.

    python orders.py setup
    python orders.py place 100
    python orders.py bill --until-empty     # orders -> payments, or orders.dead
    python orders.py ship --until-empty     # payments -> shipments

Each order is paid once and shipped once. examples/go/orders is the same system, and the two
can share the work. The daemon is at $FIRMLOG_SERVER, else 127.0.0.1:7420.
"""

import argparse
import json
import signal
import sys
from typing import Any

import firmlog


def setup(client: firmlog.Client) -> None:
    for log in "orders", "orders.dead", "payments", "shipments":
        client.log(log).create(exist_ok=True)
    # The key is the customer, whose orders are so billed one at a time and in order.
    billing = firmlog.QueueSettings(
        order_by_key=True, max_attempts=3, dead_letter_log="orders.dead"
    )
    client.log("orders").create_queue("billing", billing, exist_ok=True)
    client.log("payments").create_queue("shipping", exist_ok=True)


def place(client: firmlog.Client, count: int) -> None:
    orders = client.log("orders")
    first = orders.describe().next_lsn
    with orders.writer() as writer:
        for number in range(first, first + count):
            customer = f"c-{number % 7}"
            order = {"order": f"o-{number}", "customer": customer, "cents": 1000 + number % 500}
            # The condition keeps the numbers unique if two of these run at once.
            writer.submit(json.dumps(order), key=customer, expected_next_lsn=number)


def parse(body: bytes) -> tuple[str, str, int]:
    try:
        fields = json.loads(body)
    except ValueError:
        fields = None
    match fields:
        case {"order": str(order), "customer": str(customer), "cents": cents} if (
            order and customer and type(cents) is int and cents < 2**63
        ):
            return order, customer, cents
    raise firmlog.Reject("the order is malformed")  # No retry would help.


def line(**fields: Any) -> firmlog.NewRecord:
    return firmlog.NewRecord(json.dumps(fields), key=fields["customer"])


def bill(delivery: firmlog.Delivery) -> firmlog.Outputs:
    order, customer, cents = parse(delivery.record.body)
    if cents <= 0:
        raise firmlog.Reject("the order's cents are not positive")
    # The payment is stored as the order is marked done: both happen, once, or neither.
    return [("payments", line(order=order, customer=customer, cents=cents))]


def ship(delivery: firmlog.Delivery) -> firmlog.Outputs:
    order, customer, _ = parse(delivery.record.body)
    return [("shipments", line(order=order, customer=customer))]


STEPS = {"bill": ("orders", "billing", bill), "ship": ("payments", "shipping", ship)}


def work(client: firmlog.Client, step: str, until_empty: bool) -> None:
    log, queue, handler = STEPS[step]
    worker = client.log(log).worker(queue, handler, concurrency=8, until_empty=until_empty)
    for number in signal.SIGINT, signal.SIGTERM:
        signal.signal(number, lambda *_: worker.stop())
    worker.run()


def main() -> None:
    parser = argparse.ArgumentParser(description="Bills and ships orders through queues.")
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("setup", help="create the logs and queues that are missing")
    commands.add_parser("place", help="append orders").add_argument("count", type=int)
    for step, (log, _, _) in STEPS.items():
        working = commands.add_parser(step, help=f"work on {log} until stopped")
        working.add_argument("--until-empty", action="store_true")
    arguments = parser.parse_args()

    try:
        with firmlog.connect() as client:
            if arguments.command == "setup":
                setup(client)
            elif arguments.command == "place":
                place(client, arguments.count)
            else:
                work(client, arguments.command, arguments.until_empty)
    except firmlog.FirmlogError as error:
        sys.exit(f"orders: {error}")


if __name__ == "__main__":
    main()
