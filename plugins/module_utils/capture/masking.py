"""Replaces serial numbers, host names and network addresses with made-up ones of the same form.

One value always gets the same replacement under one salt, so equal things stay equal and different ones different.
"""

from __future__ import annotations

import hashlib
import ipaddress
import re
from collections.abc import Iterable

from ..base.secrets import without_secrets

IPV4 = re.compile(r"(?<![\w.])(?:(?:25[0-5]|2[0-4][0-9]|1[0-9][0-9]|[1-9]?[0-9])(?:\.|\b)){4}(?<!\.)(?!\.?\w)")
# The end of a label, as in `GID:fe80::1` or `eth0:fe80::1`, is no part of the address that follows it.
_LABEL = r"[g-z_][0-9a-f]{0,8}:"
_IPV6 = re.compile(rf"((?<![\w:])|{_LABEL})(?=[0-9a-f]*:[0-9a-f]*:)([0-9a-f:]{{6,40}})(?![\w:]|\.\w)", re.I)
_GUID = re.compile(rf"((?<![0-9a-f:])|{_LABEL})([0-9a-f]{{4}}(?::[0-9a-f]{{4}}){{3}})(?![0-9a-f]|:[0-9a-f:])", re.I)
_BARE_GUID = re.compile(r"""(guid\d*["']?\s*[:=]?\s*["']?(?:0x)?)([0-9a-f]{16})(?![0-9a-f])""", re.I)
# UUIDs and machine ids; MAC addresses and PCIe serial numbers; and interface names that hold a MAC address.
_HEX_ID = re.compile(
    r"(?<![0-9a-f])(?:[0-9a-f]{8}(?:-?[0-9a-f]{4}){4}[0-9a-f]{8}"
    r"|(?<!-)[0-9a-f]{2}(?:[:-][0-9a-f]{2}){5,}"
    r"|(?<=enx|wlx|wwx)[0-9a-f]{12})(?![0-9a-f])",
    re.I,
)
_LABELLED_SERIAL = re.compile(
    r'(?:serial(?:[ _]?(?:number|no))?|unique_id|hive_id|asset tag|\bS/?N)"?(?:[ \t]*[:=][ \t]*"?|(?<=_id) )'
    r"(?:0x)?([\w./-]{5,})",
    re.I,
)
_ACCOUNT = re.compile(r"(?<=/home/)[\w.-]+")
# As a host name, each of these is also a word that the node's files and tools use.
_COMMON_WORDS = re.compile(r"(?:localhost|localdomain|gpu|amd|amdgpu|node|host|kernel|linux|root|[0-9]+|.)\Z")
_NO_SERIALS = ("unknown", "default", "unspecified")
_ALPHABETS = ("0123456789", "abcdef", "ghijklmnopqrstuvwxyz")


def serials_in(text: str) -> set[str]:
    return set(_LABELLED_SERIAL.findall(text))


class Masking:
    def __init__(self, salt: str, serials: Iterable[str], hosts: Iterable[str], versions: Iterable[str] = ()) -> None:
        """`versions` look like IPv4 addresses, as Broadcom's 233.0.152.2 does, and stay as they are."""
        self.salt, self.versions = salt, set(versions)
        # "Not Specified", "Unknown" and 00000000 identify nothing, and a check may have to recognise them.
        serials = {it.lower().removeprefix("0x") for it in serials if " " not in it and it.lower() not in _NO_SERIALS}
        self.replacements = {it: self._scrambled(it) for it in serials if len(it) > 4 and len(set(it)) > 1}
        for host in (host.lower() for host in hosts if not IPV4.fullmatch(host) and ":" not in host):
            name, _dot, domain = host.partition(".")
            for prefix, part in (("host", name), ("domain", domain)):
                if part and not _COMMON_WORDS.match(part):
                    self.replacements[part] = f"{prefix}-{self.token(part)}"
        longest_first = sorted(self.replacements, key=len, reverse=True) or [r"\0"]
        self._known = re.compile(
            rf"(?:(?<![a-z0-9])|(?<=0x))(?:{'|'.join(map(re.escape, longest_first))})(?![a-z0-9])", re.I
        )

    def _noise(self, value: str) -> bytes:
        return hashlib.shake_256(f"{self.salt} {value.lower()}".encode(errors="replace")).digest(len(value) + 8)

    def token(self, value: str) -> str:
        return self._noise(value).hex()[:8]

    def _scrambled(self, value: str) -> str:
        """Digits stay digits and hex stays hex. A number does not gain a leading zero."""
        if not value.strip("0:-"):
            return value
        characters = []
        for place, (character, noise) in enumerate(zip(value.lower(), self._noise(value))):
            alphabet = next((it for it in _ALPHABETS if character in it), character)
            alphabet = alphabet.lstrip("0") if place == 0 else alphabet
            characters.append(alphabet[noise % len(alphabet)])
        return _in_case_of(value, "".join(characters))

    def _bare_guid(self, digits: str) -> str:
        """It gets the same replacement as its spelling with colons."""
        return self._scrambled(":".join(re.findall("....", digits))).replace(":", "")

    def _address(self, packed: bytes, kept: int) -> bytes:
        """Each byte moves by an amount that those before it decide, so addresses in one subnet stay in one."""
        moved = [(byte + self._noise(packed[:at].hex())[0] % 255 + 1) % 256 for at, byte in enumerate(packed)]
        return packed[:kept] + bytes(moved[kept:])

    def _ipv4(self, text: str) -> str:
        if text in self.versions or text.startswith(("0.", "127.", "255.")):
            return text
        return str(ipaddress.IPv4Address(self._address(ipaddress.IPv4Address(text).packed, 1)))

    def _ipv6(self, text: str) -> str:
        try:
            address = ipaddress.IPv6Address(text)
        except ValueError:
            return f"{self._ipv6(text[:-1])}:" if text.endswith(":") else text
        if address.ipv4_mapped:
            address = ipaddress.IPv6Address(f"::ffff:{self._ipv4(str(address.ipv4_mapped))}")
        elif any(address.packed[2:15]):
            address = ipaddress.IPv6Address(self._address(address.packed, 8 if address.is_link_local else 2))
        return ":".join(re.findall("....", address.packed.hex())) if len(text) == 39 else str(address)

    def __call__(self, text: str) -> str:
        text = self._known.sub(lambda found: _in_case_of(found[0], self.replacements[found[0].lower()]), text)
        text = _HEX_ID.sub(lambda found: self._scrambled(found[0]), text)
        text = _GUID.sub(lambda found: found[1] + self._scrambled(found[2]), text)
        text = _BARE_GUID.sub(lambda found: found[1] + self._bare_guid(found[2]), text)
        text = _IPV6.sub(lambda found: found[1] + self._ipv6(found[2]), text)
        text = IPV4.sub(lambda found: self._ipv4(found[0]), text)
        return without_secrets(_ACCOUNT.sub(lambda found: self._scrambled(found[0]), text))


def _in_case_of(original: str, replacement: str) -> str:
    return replacement.upper() if original.isupper() else replacement
