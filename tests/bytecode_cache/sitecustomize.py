"""Keeps the bytecode of the collection, for every Python that the tests start, on nodes too.

Ansible compiles a collection anew in each run, and sends each module as a zip of sources. That is a third of a short
playbook's time.
"""

import builtins
import contextlib
import hashlib
import marshal
import os
import sys
import zipimport

_FOLDER = os.path.join(os.environ.get("BYTECODE_CACHE", "/var/tmp/bytecode"), sys.implementation.cache_tag)
_compile_zipped, _compile = zipimport._compile_source, builtins.compile


def _once(key, compile_now):
    cached = os.path.join(_FOLDER, hashlib.sha256(key).hexdigest())
    with contextlib.suppress(FileNotFoundError), open(cached, "rb") as file:
        return marshal.loads(file.read())
    code = compile_now()
    with contextlib.suppress(OSError):  # Another user's folder, or a disk that a test has filled.
        os.makedirs(_FOLDER, exist_ok=True)
        with open(draft := f"{cached}.{os.getpid()}", "wb") as file:
            marshal.dump(code, file)
        os.replace(draft, cached)
    return code


def _compile_collections_once(*arguments, **named):
    """Ansible's collection loader alone gives the source by name."""
    if isinstance(named.get("source"), bytes) and "ansible_collections" in named["filename"]:
        return _once(named["filename"].encode() + named["source"], lambda: _compile(**named))
    return _compile(*arguments, **named)


zipimport._compile_source = lambda path, source: _once(source, lambda: _compile_zipped(path, source))
builtins.compile = _compile_collections_once
