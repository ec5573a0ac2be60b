"""Network addresses as users type them. Names are not looked up, so nothing is asked of the network."""

import ipaddress
import socket
from dataclasses import dataclass

from needlekit.errors import InputError, check_range

TITLE, DICOM_PORT, OPENIGTLINK_PORT, LOOPBACK = "NEEDLEKIT", 11112, 18944, "127.0.0.1"


def ip_address(text: str, what: str) -> ipaddress.IPv4Address:
    try:
        return ipaddress.IPv4Address(LOOPBACK if text.strip().lower() == "localhost" else text.strip())
    except ValueError:
        raise InputError(f'{what} must be an IP address such as {LOOPBACK}, not "{text}".') from None


def address_facing(other: str) -> str:
    """The address of this computer from which `other` is reached. Connecting a datagram socket sends nothing."""
    address = ip_address(other, "The scanner's address")
    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        try:
            probe.connect((str(address), DICOM_PORT))
        except OSError as error:
            raise InputError(f"This computer has no way to {address}. Check the address and the cable.") from error
        return probe.getsockname()[0]


@dataclass(frozen=True)
class Listening:
    """Where the receiver listens, and which sender it accepts."""

    address: str = LOOPBACK
    port: int = DICOM_PORT
    """With 0, any free port is used."""
    sender: str = ""

    def __post_init__(self) -> None:
        check_range("The port", self.port, 0, 65535)
        if self.sender:
            ip_address(self.sender, "The scanner's address")
        if not (self.own_address.is_loopback or self.sender):
            raise InputError(f"Other computers can reach {self.address}, so name the scanner's address as the sender.")

    @property
    def own_address(self) -> ipaddress.IPv4Address:
        return ip_address(self.address, "The address to listen on")

    def admits(self, caller: str) -> bool:
        address = ip_address(caller, "The caller's address")
        return address == ip_address(self.sender, "The scanner's address") if self.sender else address.is_loopback
