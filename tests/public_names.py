"""Lists the names that other people's playbooks and programs are written against."""

import importlib
import inspect

import yaml
from ansible_collections.instinct.acceptance.plugins.plugin_utils.checks.catalog import all_checks
from ansible_collections.instinct.acceptance.plugins.plugin_utils.config import profile, variables

from extensions.simulator.catalogue import all_faults
from tests.support import ROOT

PLUGINS = "ansible_collections.instinct.acceptance.plugins"
SIMULATOR_FUNCTIONS = (
    "fleet.write_fleet",
    "fleet.write_node",
    "catalogue.plant",
    "standin.script_load",
    "standin.break_program",
    "subjects.power.reboot",
    "subjects.gpu.swap_gpu",
    "node.Node.set_knobs",
    "node.Node.calls",
    "node.Node.log",
)


def _nested(place, entries, key):
    for name, entry in (entries or {}).items():
        yield f"{place} {name}"
        yield from (f"{place} {name}={choice}" for choice in entry.get("choices", []))
        yield from _nested(f"{place} {name}", entry.get(key), key)


def _modules():
    routes = yaml.safe_load((ROOT / "meta/runtime.yml").read_bytes())["plugin_routing"]["modules"]
    files = {path.stem: path.stem for path in ROOT.glob("plugins/modules/*.py")}
    for public, file in {**files, **{old: new["redirect"].split(".")[-1] for old, new in routes.items()}}.items():
        module = importlib.import_module(f"{PLUGINS}.modules.{file}")
        page = yaml.safe_load(module.DOCUMENTATION)
        options, place = page.get("options") or {}, f"module {public}"
        for name in page.get("extends_documentation_fragment", []):
            file, _dot, part = name.removeprefix("instinct.acceptance.").partition(".")
            fragment = importlib.import_module(f"{PLUGINS}.doc_fragments.{file}").ModuleDocFragment
            options = {**yaml.safe_load(getattr(fragment, part.upper() or "DOCUMENTATION"))["options"], **options}
        yield place
        yield from _nested(f"{place} option", options, "suboptions")
        yield from _nested(f"{place} returns", yaml.safe_load(getattr(module, "RETURN", "")), "contains")


def _roles():
    for path in ROOT.glob("roles/*/meta/argument_specs.yml"):
        place = f"role {path.parents[1].name}"
        yield place
        yield from _nested(place, yaml.safe_load(path.read_bytes())["argument_specs"]["main"].get("options"), "options")


def _simulator():
    yield from (f"simulator fault {name}" for name in all_faults())
    for name in SIMULATOR_FUNCTIONS:
        module, _dot, attributes = name.replace("node.Node.", "node.Node:").rpartition(".")
        function = importlib.import_module(f"extensions.simulator.{module}")
        for attribute in attributes.split(":"):
            function = getattr(function, attribute)
        yield from (f"simulator function {name} {parameter}" for parameter in inspect.signature(function).parameters)


def public_names():
    return {
        *_modules(),
        *_roles(),
        *_simulator(),
        *(f"playbook {path.stem}" for path in ROOT.glob("playbooks/*.yml")),
        *(f"inventory plugin {path.stem}" for path in ROOT.glob("plugins/inventory/*.py")),
        *(f"variable acceptance_{name}" for name in (*variables.VARIABLES, "result")),
        *(f"profile {name}" for name in profile.shipped_names()),
        *(f"check {check_id}" for check_id in profile.shipped_check_ids()),
        *(f"limit {check.id} {limit}" for check in all_checks().values() for limit in check.limits),
    }


def keys_of(value, place="verdict.json"):
    """Every path of keys in a document. Hosts and addresses are data, so they count as one key."""
    if isinstance(value, list):
        return {key for item in value for key in keys_of(item, f"{place}[]")}
    if not isinstance(value, dict) or place.endswith((".was", ".value")):
        return {place}
    is_data = place.endswith((".nodes", ".gpus"))
    return {key for name, item in value.items() for key in keys_of(item, f"{place}.{'*' if is_data else name}")}
