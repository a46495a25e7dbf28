"""What the files of a simulated node show: their state before and after a remedy, and the steps that ran."""

import json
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


def steps_begun(node):
    """The key of every step that any job has started on the node, in order. Trials are left out."""
    return [
        step["key"]
        for plan in sorted((node / STATE).glob("jobs/*/plan.json"))
        for position, step in enumerate(json.loads(plan.read_bytes())["steps"])
        if "trial_for" not in step and list(plan.parent.glob(f"{position:02d}/output-*.log"))
    ]
