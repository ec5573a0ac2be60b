"""Runs the DICOM receiver in a child process of Slicer."""

import time
from dataclasses import asdict
from pathlib import Path

from needlekit.children import Parent
from needlekit.intake.addresses import Listening, address_facing
from needlekit.intake.receiver import POLL_SECONDS, Receiver


def receive(parent: Parent, folder: str, scanner: str, port: int) -> None:
    receiver = Receiver(Path(folder), Listening(address_facing(scanner), port, scanner))
    try:
        parent.tell("listening", {"address": receiver.address, "port": receiver.port})
        while parent.is_there:
            for news in receiver.poll():
                parent.tell("news", asdict(news))
            time.sleep(POLL_SECONDS)
    finally:
        for news in receiver.close():
            parent.tell("news", asdict(news))
