"""Runs acceptance through ansible-runner and follows its events: run_acceptance.py INVENTORY RESULTS_FOLDER"""

from __future__ import annotations

import sys
import tempfile
from pathlib import Path
from typing import Any

import ansible_runner


def follow(event: dict[str, Any]) -> bool:
    data = event.get("event_data", {})
    result = data.get("res", {})
    if "checks_not_passed" in result:
        print(f"{data['host']}: {result['verdict']}", *result["checks_not_passed"])
    elif event["event"] == "playbook_on_stats" and (summary := data.get("artifact_data", {}).get("acceptance")):
        print(f"fleet: {summary['verdict']}, reports in {summary['dir']}")
    elif event["event"] == "runner_on_failed":
        print(result.get("msg"), file=sys.stderr)
    elif event["event"] in ("error", "verbose") and "ERROR" in event["stdout"]:  # Such as a missing collection.
        print(event["stdout"], file=sys.stderr)
    return False  # Keep no event files.


def main(inventory: str, results: str) -> int:
    with tempfile.TemporaryDirectory() as private:
        run = ansible_runner.run(
            private_data_dir=private,
            playbook="instinct.acceptance.accept",
            inventory=str(Path(inventory).absolute()),
            extravars={"acceptance_dir": str(Path(results).absolute())},
            event_handler=follow,
            quiet=True,
        )
    return int(run.rc)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
