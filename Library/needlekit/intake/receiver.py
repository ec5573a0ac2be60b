"""Takes images from a scanner, by DICOM's C-ECHO and C-STORE."""

import errno
import socket
import threading
import time
from collections import deque
from contextlib import suppress
from pathlib import Path
from typing import Any

from needlekit.dicom.files import TagReader
from needlekit.dicom.series import MAX_FILES
from needlekit.errors import InputError, require
from needlekit.intake.addresses import TITLE, Listening
from needlekit.intake.deliveries import Delivery, store
from needlekit.intake.transfers import Connection, News, Transfer

MAX_IMAGE_BYTES, MAX_CONNECTIONS, SILENCE_SECONDS = 512_000_000, 8, 60
MAX_PIECE_BYTES = 1 << 20
POLL_SECONDS = 0.02
BUSY_PAUSE_SECONDS, IDLE_PAUSE_SECONDS = 0.0001, 0.001
"""How long pynetdicom sleeps between looks at a connection. Each image waits for it twice."""
ABORT_BYTES = 10
"""The size of the message with which a sender hangs up."""
SUCCESS, OUT_OF_RESOURCES, CANNOT_UNDERSTAND = 0x0000, 0xA700, 0xC000
# Reports and raw data too, since a scanner may stop its whole queue at one refusal.
STORAGE_CLASSES = [
    f"1.2.840.10008.5.1.4.1.1.{end}"
    for end in ("2", "2.1", "4", "4.1", "4.2", "4.4", "7", "7.3", "11.1", "66", "66.4", "88.11", "88.22", "88.59")
]
# Uncompressed, then the lossless kinds. Not deflated, whose size is not known until it is unpacked.
TRANSFER_SYNTAXES = [
    f"1.2.840.10008.1.2{end}" for end in (".1", "", ".2", ".4.57", ".4.70", ".4.80", ".4.90", ".4.91", ".5")
]


class _MeteredSocket(socket.socket):
    """Counts the bytes of the image that is arriving, since pynetdicom would hold one of any size in memory."""

    connection: Connection

    def read(self, size: int) -> bytearray:
        """That many bytes, or fewer if the sender has hung up or the image is too large."""
        content = bytearray()
        while len(content) < size:
            if hasattr(socket, "TCP_QUICKACK"):  # Or a sender that waits for acknowledgements loses 40 ms an image.
                self.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)
            piece = self.recv(min(size - len(content), MAX_PIECE_BYTES))
            self.connection.pending_bytes += len(piece)
            if not piece or self.connection.pending_bytes > MAX_IMAGE_BYTES:
                break
            content += piece
        return content


class Receiver:
    """A DICOM receiver. It listens from its creation until `close`. Call `poll` often."""

    def __init__(self, folder: Path, listening: Listening) -> None:
        pynetdicom = require("pynetdicom", "scanner")
        self._folder, self._listening = folder, listening
        self._lock = threading.Lock()
        self._news: deque[News] = deque(maxlen=1000)
        self._transfers: dict[Delivery, Transfer] = {}
        self._connections: dict[Any, Connection] = {}
        self._tags = TagReader()
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)

        pynetdicom._config.LOG_HANDLER_LEVEL = "none"
        self._entity = entity = pynetdicom.AE(TITLE)
        entity.require_called_aet, entity.maximum_pdu_size = True, MAX_PIECE_BYTES
        entity.network_timeout = SILENCE_SECONDS
        for kind in [pynetdicom.sop_class.Verification, *STORAGE_CLASSES]:
            entity.add_supported_context(kind, TRANSFER_SYNTAXES)
        self._server = self._listen(pynetdicom)
        self.address, self.port = self._server.server_address
        threading.Thread(target=self._server.serve_forever, args=(0.1,), daemon=True).start()

    def _listen(self, pynetdicom: Any) -> Any:
        admit, events = self._admit, pynetdicom.evt

        class Server(pynetdicom.transport.AssociationServer):
            def server_bind(self) -> None:
                # pynetdicom's own options would let two programs share a port on Windows.
                self.socket.close()  # type: ignore[has-type]
                self.socket = socket.create_server(self.server_address)  # type: ignore[has-type]
                self.server_address = self.socket.getsockname()

            def get_request(self) -> tuple[socket.socket, Any]:
                plain, caller = self.socket.accept()
                metered = _MeteredSocket(fileno=plain.detach())
                metered.connection = Connection()
                metered.settimeout(SILENCE_SECONDS)
                return metered, caller

            def verify_request(self, _request: Any, caller: Any) -> bool:
                return admit(caller[0])

        handlers = [
            (events.EVT_CONN_OPEN, self._opened),
            (events.EVT_ACCEPTED, self._accepted),
            (events.EVT_REJECTED, self._rejected),
            (events.EVT_C_ECHO, self._echoed),
            (events.EVT_C_STORE, self._store),
        ]
        address, port = str(self._listening.own_address), self._listening.port
        try:
            server = self._entity.make_server((address, port), evt_handlers=handlers, server_class=Server)
        except OSError as error:
            causes = {
                errno.EADDRINUSE: f"Port {port} is in use. Close the other DICOM receiver, or choose another port.",
                errno.EADDRNOTAVAIL: f"{address} is not an address of this computer.",
                errno.EACCES: f"This user may not open port {port}. Choose one above 1023.",
            }
            raise InputError(causes.get(error.errno or 0, f"Cannot listen on port {port}: {error}.")) from error
        self._entity._servers.append(server)  # As its own start_server does, which takes no server class.
        return server

    @property
    def is_receiving(self) -> bool:
        return bool(self._transfers)

    def poll(self) -> list[News]:
        """What has happened since the last call."""
        with self._lock:
            for association, connection in list(self._connections.items()):
                if association.ident and not association.is_alive():
                    self._closed(association, connection)
                association.dul._run_loop_delay = BUSY_PAUSE_SECONDS if self._transfers else IDLE_PAUSE_SECONDS
            for transfer in list(self._transfers.values()):
                if news := transfer.news(time.monotonic()):
                    self._news.append(news)
                    if news.folder:
                        del self._transfers[transfer.delivery]
            return [self._news.popleft() for _ in range(len(self._news))]

    def close(self) -> list[News]:
        """Stop listening, and return the last news. The scanner sees any transfer under way fail."""
        self._server.shutdown()
        for association in list(self._connections):
            with suppress(OSError, AttributeError):  # It has just ended by itself.
                association.dul.socket.socket.shutdown(socket.SHUT_RDWR)
            association.join(1)
        with self._lock:
            for association, connection in list(self._connections.items()):
                self._closed(association, connection)
            for transfer in self._transfers.values():
                transfer.end()
        return self.poll()

    def _admit(self, caller: str) -> bool:
        if not self._listening.admits(caller):
            self._report(f"{caller} was turned away: it is not the scanner that was named.")
        elif len(self._connections) >= MAX_CONNECTIONS:
            self._report(f"{caller} was turned away: {MAX_CONNECTIONS} connections are open already.")
        else:
            return True
        return False

    def _report(self, problem: str) -> None:
        self._news.append(News(problem, is_problem=True))

    def _opened(self, event: Any) -> None:
        event.assoc.dul.daemon, transport = True, event.assoc.dul.socket
        transport.recv = transport.socket.read  # pynetdicom's own takes 4 kB at a time.
        with self._lock:
            self._connections[event.assoc] = transport.socket.connection

    def _closed(self, association: Any, connection: Connection) -> None:
        del self._connections[association]
        connection.is_open = False
        if not (association.is_released or connection.failure):
            connection.failure = "The transfer broke off."
        if connection.pending_bytes > MAX_IMAGE_BYTES:
            self._report(f"An image was refused: it has more than {MAX_IMAGE_BYTES / 1e6:g} MB.")
        elif association.is_aborted and association.accepted_contexts and connection.pending_bytes > ABORT_BYTES:
            self._report("The transfer broke off in the middle of an image. Send the series again.")
        if not self._connections:
            self._tags = TagReader()  # It holds patients' names, and would only grow.

    def _accepted(self, event: Any) -> None:
        self._connections[event.assoc].pending_bytes = 0
        if not event.assoc.accepted_contexts:
            self._report("The scanner offered nothing that can be read. Send MR images, uncompressed.")

    def _rejected(self, event: Any) -> None:
        self._report(f"{event.assoc.requestor.address} was turned away: it must call the AE title {TITLE}.")

    def _echoed(self, event: Any) -> int:
        self._connections[event.assoc].pending_bytes = 0
        self._news.append(News(f"The scanner at {event.assoc.requestor.address} has tested the link."))
        return SUCCESS

    def _store(self, event: Any) -> int:
        with self._lock:
            connection = self._connections[event.assoc]
            connection.pending_bytes = 0
            try:
                if sum(len(each.parts) for each in self._transfers.values()) >= MAX_FILES:
                    raise OSError(errno.EMFILE, f"More than {MAX_FILES:,} images were sent at once")
                uid = str(event.request.AffectedSOPInstanceUID)
                if image := store(self._folder, event.encoded_dataset(), uid, self._tags):
                    if image.delivery not in self._transfers:
                        self._transfers[image.delivery] = Transfer(image.delivery, image.delivery.parts())
                    self._transfers[image.delivery].add(image, connection, time.monotonic())
                connection.images += 1
                return SUCCESS
            except OSError as error:
                status, problem = OUT_OF_RESOURCES, f"{error.strerror}, so an image was refused."
            except InputError:
                status, problem = CANNOT_UNDERSTAND, "An image was refused because it is damaged."
            if not connection.failure:
                self._report(f"{problem} The scanner has been told.")
            connection.failure = problem
            return status
