"""Compares the files of a simulated node before and after a remedy."""

import os

STATE = "var/lib/instinct-acceptance"


def snapshot(node, folders=("etc", "boot")):
    """Every file's bytes and mode, every link's target and every folder."""
    found = {}
    for top in folders:
        for folder, _folders, names in os.walk(os.path.join(node, top)):
            found[os.path.relpath(folder, node)] = "folder"
            for path in (os.path.join(folder, name) for name in names):
                if os.path.islink(path):
                    found[os.path.relpath(path, node)] = os.readlink(path)
                else:
                    with open(path, "rb") as file:
                        found[os.path.relpath(path, node)] = (file.read(), os.stat(path).st_mode)
    return found
