#!/usr/bin/python
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

DOCUMENTATION = r"""
module: test_plan
short_description: Start, inspect or cancel a detached plan of load tests
version_added: "1.0.0"
author: The instinct.acceptance maintainers (!UNKNOWN)
description:
  - A plan runs to its end on the node with no controller, as a transient systemd unit where systemd runs.
  - With neither O(steps) nor O(cancel), the module reports and starts nothing.
options:
  steps:
    description:
      - A plan to start. A running job, or an uncollected one of the same O(owner), is returned instead.
      - Each step has C(key), C(kind), C(params) and C(timeout_s), and may have C(expected_s), C(rest_s),
        C(stop_on_failure) and C(tool_timeout_s), the limit for each reading of the error counters.
        Its C(files), text by name, reach the tool and are never returned.
      - A step with C(trial_for), a list of keys, is a trial. If its tool ends cleanly and the output is not
        understood, those steps are left out. All the trials of a plan end within five minutes.
    type: list
    elements: dict
  env:
    description: Environment variables for every step.
    type: dict
    default: {}
  owner:
    description: A name for whoever collects the results. The job is reported until it is listed in O(collected).
    type: str
    default: ""
  context:
    description: Anything to be stored with the plan and returned with it.
    type: dict
    default: {}
  job_ids:
    description: Jobs to report besides those that are running or not yet collected.
    type: list
    elements: str
    default: []
  latest:
    description: Also report the most recent job.
    type: bool
    default: false
  known:
    description: The C(id) of each step whose result need not be sent again.
    type: list
    elements: str
    default: []
  results:
    description: Whether to send the results of finished steps at all.
    type: bool
    default: true
  collected:
    description: Jobs whose results are now safely recorded. Their files stay on the node.
    type: list
    elements: str
    default: []
  cancel:
    description: End the running job's own processes, and nothing else. Its logs are kept.
    type: bool
    default: false
  fabric_watch:
    description:
      - For this collection's roles. Act on the jobs that only watch the node during a fabric job, which are kept apart.
    type: bool
    default: false
    version_added: "1.1.0"
  plan:
    description: For this collection's roles. Add the tests of this stage to the nodes' plans in the open run.
    type: str
    version_added: "1.1.0"
  other_than:
    description: The kinds of step that O(plan) leaves out.
    type: list
    elements: str
    version_added: "1.1.0"
  follow:
    description: For this collection's roles. Hand over the node's own plan or the fabric's, and record its results.
    type: str
    choices: [node, fabric]
    version_added: "1.1.0"
  progress:
    description: For this collection's playbooks. Note how far the latest job has come, to be printed.
    type: bool
    version_added: "1.1.0"
extends_documentation_fragment:
  - instinct.acceptance.sysroot
attributes:
  check_mode:
    description: Can run in check mode.
    support: full
    details: Nothing is started or cancelled.
  diff_mode:
    description: Shows what changed in diff mode.
    support: none
"""

EXAMPLES = r"""
- name: Read the result of a job that another task started
  instinct.acceptance.test_plan:
    job_ids: ["{{ burn_in.job_id }}"]
  become: true

- name: Cancel whatever is running
  instinct.acceptance.test_plan:
    cancel: true
  become: true
"""

RETURN = r"""
jobs:
  description:
    - Oldest first, each with C(id), C(state), C(reason), C(folder) and C(steps).
    - C(state) is V(running), V(finished), V(stopped) (a step ended the plan), V(cancelled) or V(lost).
    - A step is V(pending), V(running) or V(done), and then has a C(result).
    - A result has the keys that the tool's own module returns, C(outcome), C(problems) and C(hardware_faults) among
      them. This module does not fail on any of them.
    - An AGFHC step that did not pass has up to 8 MiB of its log folder in C(files), and what that lacks in C(logs).
  returned: success
  type: list
  elements: dict
cancelled:
  description: The ids of the jobs that this task cancelled.
  returned: success
  type: list
  elements: str
started:
  description: The id of the job that this task started, if any.
  returned: success
  type: str
error_code:
  description: V(no_such_job) if a job that was named is not on the node, and otherwise empty.
  returned: when a job could not be read, started or cancelled
  type: str
  version_added: "1.1.0"
"""

import contextlib
from collections.abc import Mapping
from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.base.job_store import FABRIC_WATCHES, STATE_FOLDER, NoSuchJob
from ..module_utils.base.machine import Machine, Unreadable
from ..module_utils.base.options import SYSROOT_OPTIONS
from ..module_utils.jobs.control import Busy, Jobs
from ..module_utils.jobs.status import JobsReply, as_plain_json
from ..module_utils.jobs.tool_logs import with_logs


def _change(jobs: Jobs, params: Mapping[str, Any], running: list[str]) -> str | None:
    """Returns the id of the job that was started, if any."""
    for job_id in params["collected"]:
        jobs.mark_collected(job_id)
    for job_id in running if params["cancel"] else []:
        jobs.cancel(job_id)
    if params["steps"]:
        with contextlib.suppress(Busy):
            return jobs.start(params["steps"], params["env"], params["owner"], params["context"])
    return None


def act(params: Mapping[str, Any], check_mode: bool) -> JobsReply:
    root = FABRIC_WATCHES if params.get("fabric_watch") else STATE_FOLDER
    jobs = Jobs(Machine(params["sysroot"], params["tool_folders"]), root)
    running = [job["id"] for job in jobs.outstanding() if job["running"]]
    started = None if check_mode else _change(jobs, params, running)
    shown = {*params["job_ids"], *running, *(job["id"] for job in jobs.outstanding())}
    shown.update(jobs.ids()[-1:] if params["latest"] or started else [])
    known = params["known"] if params["results"] else None
    return {
        "changed": bool(started or (params["cancel"] and running)),
        "started": started,
        "cancelled": running if params["cancel"] else [],
        "jobs": [with_logs(jobs.machine, jobs.status(job_id, known)) for job_id in sorted(shown)],
    }


def main() -> None:
    module = AnsibleModule(
        argument_spec={
            "steps": {"type": "list", "elements": "dict"},
            "env": {"type": "dict", "default": {}},
            "owner": {"type": "str", "default": ""},
            "context": {"type": "dict", "default": {}},
            "job_ids": {"type": "list", "elements": "str", "default": []},
            "latest": {"type": "bool", "default": False},
            "known": {"type": "list", "elements": "str", "default": []},
            "results": {"type": "bool", "default": True},
            "collected": {"type": "list", "elements": "str", "default": []},
            "cancel": {"type": "bool", "default": False},
            "fabric_watch": {"type": "bool", "default": False},
            "plan": {"type": "str"},
            "other_than": {"type": "list", "elements": "str"},
            "follow": {"type": "str", "choices": ["node", "fabric"]},
            "progress": {"type": "bool"},
            **SYSROOT_OPTIONS,
        },
        supports_check_mode=True,
    )
    try:
        module.exit_json(**as_plain_json(act(module.params, module.check_mode)))
    except (Unreadable, OSError) as problem:
        module.fail_json(msg=str(problem), error_code=NoSuchJob.code if isinstance(problem, NoSuchJob) else "")


if __name__ == "__main__":
    main()
