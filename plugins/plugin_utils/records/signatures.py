"""Signatures over an archive's list of digests. OpenSSH's ssh-keygen makes and checks them."""

from __future__ import annotations

import os
import re
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote, unquote

from ..config.documents import read_limited
from ..model.values import BadInput
from .frozen import SIGNATURES
from .run import SEAL

NAMESPACE = "instinct-acceptance"
MAX_SIGNATURES = 32
TIMEOUT_S = 120
"""A hardware key waits for a touch."""
# ssh-keygen passes over whatever follows the last line.
_ARMOURED = re.compile(rb"-----BEGIN SSH SIGNATURE-----\n[A-Za-z0-9+/=\n]+-----END SSH SIGNATURE-----\n")


@dataclass(frozen=True)
class Signature:
    signer: str
    key: str
    """Its fingerprint."""


def _ssh_keygen(folder: Path, action: str, *options: str | Path) -> subprocess.CompletedProcess[str]:
    """With no terminal, a key that needs a passphrase fails at once."""
    with (folder / SEAL).open("rb") as message:
        try:
            return subprocess.run(
                ["ssh-keygen", "-Y", action, "-n", NAMESPACE, *options],
                stdin=message,
                capture_output=True,
                text=True,
                errors="replace",
                env={**os.environ, "SSH_ASKPASS_REQUIRE": "never"},
                start_new_session=True,
                timeout=TIMEOUT_S,
                check=False,
            )
        except (FileNotFoundError, subprocess.TimeoutExpired) as error:
            raise BadInput(f"signatures need ssh-keygen, of OpenSSH 8.2 or later: {error}") from None


def _checked(folder: Path, file: Path, allowed_signers: Path | None) -> Signature:
    signer, name = unquote(file.name.removesuffix(".sig")), file.relative_to(folder).as_posix()
    if not file.is_file() or file.suffix != ".sig":
        raise BadInput(f"{name} was added, and is no signature")
    if not _ARMOURED.fullmatch(read_limited(file)):
        raise BadInput(f"{name} was altered")
    good = _ssh_keygen(folder, "check-novalidate", "-s", file)
    if good.returncode or not (key := re.search(r"SHA256:\S+", good.stdout)):
        raise BadInput(f"{name} is no signature of this {SEAL}: one of the two was altered")
    if allowed_signers:
        with tempfile.NamedTemporaryFile() as clean:  # To ssh-keygen, a BOM is part of the first name.
            Path(clean.name).write_text(allowed_signers.read_text("utf-8-sig", "replace"), "utf-8")
            known = _ssh_keygen(folder, "verify", "-s", file, "-f", clean.name, "-I", signer)
        if known.returncode:
            remarks = "".join(f" ({line.replace(f'{clean.name}:', 'line ')})" for line in known.stderr.splitlines()[:2])
            raise BadInput(f"unknown signer: {allowed_signers} does not allow {signer} with the key {key[0]}{remarks}")
    return Signature(signer, key[0])


def check_signatures(folder: Path, allowed_signers: Path | None) -> tuple[list[Signature], list[str]]:
    """The good ones, and what is wrong. Without `allowed_signers`, any key may claim any name."""
    files = sorted((folder / SIGNATURES).glob("*"))
    if not 0 < len(files) <= MAX_SIGNATURES:
        return [], [f"{SIGNATURES}/ holds {len(files)} signatures, not 1 to {MAX_SIGNATURES}"]
    good, problems = dict[str, Signature](), []
    for file in files:
        try:
            signature = _checked(folder, file, allowed_signers)
            if (first := good.setdefault(signature.key, signature)) != signature:
                problems.append(f"{signature.signer} and {first.signer} signed with the same key, {first.key}")
        except BadInput as problem:
            problems.append(str(problem))
    return list(good.values()), problems


def sign(folder: Path, key: Path, signer: str) -> Signature:
    """Replaces an earlier signature under this name."""
    made = _ssh_keygen(folder, "sign", "-f", key)
    if made.returncode:
        raise BadInput(
            f"ssh-keygen could not sign with {key}: {' '.join(made.stderr.split())[-300:]}. "
            "If the key has a passphrase, load it with ssh-add first."
        )
    file = folder / SIGNATURES / f"{quote(signer, safe='@+')}.sig"
    file.parent.mkdir(exist_ok=True)
    file.write_text(made.stdout)
    return _checked(folder, file, None)
