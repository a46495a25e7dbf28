"""Keeps the bytecode of zipped Python, for every process that `make test` starts.

Ansible sends each module as a zip of sources, and compiling those is a third of a short playbook's time.
"""

import hashlib
import marshal
import os
import sys
import zipimport

_FOLDER = os.path.join(os.path.dirname(__file__), "../../build/bytecode", sys.implementation.cache_tag)
_compile_source = zipimport._compile_source


def _compile_once(path, source):
    cached = os.path.join(_FOLDER, hashlib.sha256(source).hexdigest())
    if not os.path.exists(cached):
        os.makedirs(_FOLDER, exist_ok=True)
        with open(draft := f"{cached}.{os.getpid()}", "wb") as file:
            marshal.dump(_compile_source(path, source), file)
        os.replace(draft, cached)
    with open(cached, "rb") as file:
        return marshal.loads(file.read())


zipimport._compile_source = _compile_once
