"""`needlekit receive`"""

import argparse
import sys
import time
from contextlib import suppress
from pathlib import Path

from needlekit.cli.output import Output, columns
from needlekit.errors import check_range
from needlekit.files import check_writable
from needlekit.intake.addresses import DICOM_PORT, LOOPBACK, TITLE, Listening, address_facing
from needlekit.intake.receiver import POLL_SECONDS, Receiver
from needlekit.intake.transfers import News

LINGER_SECONDS = 2.0
"""How long to wait after the last series, in case it is sent in two parts."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("folder", type=Path, metavar="FOLDER", help="where the images go, in a folder for each series")
    add("--port", type=int, default=DICOM_PORT, metavar="N", help="(default: %(default)s)")
    add("--address", metavar="A", help=f"where to listen (default: the address facing the sender, or {LOOPBACK})")
    add("--sender", default="", metavar="A", help="the scanner's IP address, which is needed except on loopback")
    add("--scans", type=int, metavar="N", help="stop after this many whole series (default: at Ctrl-C)")
    add("--wait", type=float, default=7200, metavar="S", help="stop when none has come for this long (default: 7200)")


def run(args: argparse.Namespace) -> Output:
    check_range("The wait", args.wait, 0, unit="s")
    if args.scans is not None:
        check_range("The number of scans", args.scans, 1)
    address = args.address or (address_facing(args.sender) if args.sender else LOOPBACK)
    listening = Listening(address, args.port, args.sender)
    check_writable(args.folder)
    receiver, last_arrival = Receiver(args.folder, listening), time.monotonic()
    series: dict[str, News] = {}

    def report(latest: list[News]) -> None:
        for news in latest:
            print(news.message, file=sys.stderr, flush=True)
            series.update({news.folder: news} if news.folder else {})

    def patience_seconds() -> float:
        is_done = args.scans is not None and sum(not each.is_problem for each in series.values()) >= args.scans
        return min(LINGER_SECONDS, args.wait) if is_done else args.wait

    try:
        report([News(f"Listening as {TITLE} on {receiver.address}, port {receiver.port}.")])
        with suppress(KeyboardInterrupt):
            while time.monotonic() - last_arrival < patience_seconds():
                time.sleep(POLL_SECONDS)
                report(latest := receiver.poll())
                if receiver.is_receiving or any(news.folder for news in latest):
                    last_arrival = time.monotonic()
    finally:
        report(receiver.close())
    rows = [
        {"series": each.series, "images": each.images, "whole": not each.is_problem, "folder": each.folder}
        for each in series.values()
    ]
    table = [(row["series"], row["images"], "yes" if row["whole"] else "NO", row["folder"]) for row in rows]
    return Output(rows, columns(["Series", "Images", "Whole", "Folder"], table) if rows else "No series came.")
