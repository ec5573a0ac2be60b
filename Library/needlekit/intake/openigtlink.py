"""Images from an OpenIGTLink server, and transforms back to it.

pyigtl reads and writes the messages. Its own client is not used, since it does not notice that a server has gone.
"""

import socket
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from needlekit.arrays import Array
from needlekit.directions import plane_name
from needlekit.errors import InputError, check_range, require
from needlekit.intake.addresses import ip_address
from needlekit.volume import LPS_TO_RAS, Volume

MAX_MESSAGE_BYTES, MAX_PLANES = 64_000_000, 3
RETRY_SECONDS, SILENCE_SECONDS, SAME_FRAME_SECONDS = 0.5, 30.0, 0.1
CONNECTED = "Connected."


class ImageClient:
    """Receives images in a thread. It keeps only the newest of each plane, and reconnects by itself."""

    def __init__(self, server: str, port: int) -> None:
        check_range("The port", port, 1, 65535)
        self._pyigtl = require("pyigtl", "live")
        self._address = str(ip_address(server, "The server's address")), port
        self.status = "Connecting…"
        self._socket: socket.socket | None = None
        self._newest: dict[str, tuple[Volume, float]] = {}
        self._lock, self._closed = threading.Lock(), threading.Event()
        threading.Thread(target=self._run, daemon=True).start()

    def take(self) -> tuple[dict[str, Volume], float]:
        """The images that arrived since the last call, by plane, and the time of the newest.

        Stale planes are dropped.
        """
        with self._lock:
            newest, self._newest = self._newest, {}
        latest = max((came for _, came in newest.values()), default=0.0)
        return {plane: image for plane, (image, came) in newest.items() if latest - came <= SAME_FRAME_SECONDS}, latest

    def send(self, transforms: Mapping[str, Array]) -> None:
        messages = (self._pyigtl.TransformMessage(matrix, device_name=name) for name, matrix in transforms.items())
        if connection := self._socket:
            with suppress(OSError):  # The reading thread reports a lost connection.
                connection.sendall(b"".join(message.pack() for message in messages))

    def close(self) -> None:
        self._closed.set()
        if connection := self._socket:
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def _run(self) -> None:
        while not self._closed.is_set():
            try:
                with socket.create_connection(self._address, 3) as self._socket, self._socket.makefile("rb") as stream:
                    self._socket.settimeout(SILENCE_SECONDS)
                    self.status = CONNECTED
                    while not self._closed.is_set():
                        self._read_message(stream)
            except (OSError, EOFError):
                self.status = "No server answers at {}, port {}. Trying again.".format(*self._address)
            except InputError as error:
                self.status = str(error)
            self._socket = None
            self._closed.wait(RETRY_SECONDS)

    def _read_message(self, stream: Any) -> None:
        def read(size: int) -> bytes:
            if len(content := stream.read(size)) < size:
                raise EOFError
            return content

        base = self._pyigtl.MessageBase
        try:
            header = base.parse_header(read(base.IGTL_HEADER_SIZE))
        except UnicodeError as error:
            raise InputError("That server does not speak OpenIGTLink.") from error
        if header["body_size"] > MAX_MESSAGE_BYTES:
            raise InputError(f"The server sent over {MAX_MESSAGE_BYTES / 1e6:g} MB at once, or not OpenIGTLink.")
        body = read(header["body_size"])
        if header["message_type"] != "IMAGE":
            return
        try:
            (message := self._pyigtl.ImageMessage()).unpack(header, body)
            to_ras = LPS_TO_RAS if message.world_coordinate_system == "lps" else np.eye(4)
            image = Volume(message.image.astype(message.image.dtype.name), to_ras @ message.ijk_to_world_matrix)
        except Exception:  # pyigtl raises many kinds.
            self.status = "An image could not be read: send whole images, with one value a voxel."
            return
        self.status = CONNECTED
        normal = image.ijk_to_ras[:3, np.argmin(image.voxels.shape[::-1])]
        plane = f"{message.device_name} {plane_name(normal)}"
        with self._lock:
            self._newest.pop(plane, None)
            self._newest = dict([*self._newest.items(), (plane, (image, time.time()))][-MAX_PLANES:])
