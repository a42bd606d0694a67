"""Who the outside agent is and what it may do: `.anchor/mcp.yaml`, overridden by flags."""

import os
import re
from dataclasses import dataclass, replace
from typing import Annotated, Any

from anchor_tui.engine.errors import AnchorError, UnreadableFile
from anchor_tui.engine.plans.fit import describe_worker
from anchor_tui.engine.project import Project, folders_upward, locate_project, open_project
from anchor_tui.engine.validation import keys_of, lower_case, refuse_misspelt_keys, rule, validate
from anchor_tui.engine.yamlfile import read_yaml

_FILE = ".anchor/mcp.yaml"
READING, LIFECYCLE = "L0", "L1"
_LEAST_PARKED_HOURS = 96.0


def _plain(value: object) -> object:
    return str(value).strip() if type(value) in (str, int, float) else value


def _words(value: object) -> list[str]:
    return (
        [str(word).strip() for word in value]
        if isinstance(value, list)
        else str(value).replace(",", " ").split()
    )


def _tiers(value: object) -> list[str]:
    return list(dict.fromkeys(map(_tier, _words(value))))


def _tier(value: object) -> str:
    try:
        return describe_worker(str(value)).tier
    except AnchorError as error:
        raise ValueError(str(error)) from None


def _capabilities(value: object) -> list[str]:
    return [word.upper() for word in _words(value)]


def _hours(value: object) -> float | None:
    found = re.fullmatch(r"(\d{1,6}(?:\.\d+)?) *(h|hours?|d|days?)?", lower_case(value))
    return float(found[1]) * (24 if (found[2] or "h").startswith("d") else 1) if found else None


_Text = Annotated[str, rule("one plain value", _plain, min_length=1)]
_Capability = Annotated[str, rule("a level", pattern=r"^L\d(\.\d)?$")]
_Capabilities = Annotated[tuple[_Capability, ...], rule("[L0] or [L0, L1]", _capabilities)]
_Hours = Annotated[float, rule("an age, such as 48, 48h or 2d", _hours, gt=0)]


@dataclass(frozen=True)
class AgentConfig:
    project: Project
    project_root: _Text = "."  # from the folder that holds `.anchor/`
    agent_id: _Text = "mcp-agent"
    default_tier: Annotated[str, rule("a tier", _tier)] = "mid"
    worker_tiers: Annotated[tuple[str, ...], rule("a list of tiers", _tiers)] = ()
    capabilities: _Capabilities = (READING, LIFECYCLE)
    stale_after: _Hours = 48.0
    parked_stale_after: _Hours = 0.0
    role: str | None = None

    @property
    def has_lifecycle(self) -> bool:
        return self.role not in ("planner", "critic")

    def require(self, capability: str) -> None:
        if capability not in self.capabilities:
            raise AnchorError(f"capability {capability} is not granted in {_FILE}")


def load_agent_config(
    folder: str | None, agent_id: str | None, tier: str | None, role: str | None
) -> AgentConfig:
    folders = [locate_project(folder).root] if folder else folders_upward(os.getcwd())
    home = next((f for f in folders if os.path.lexists(os.path.join(f, _FILE))), None)
    given = _read(os.path.join(home, _FILE)) if home else {}
    root = os.path.expanduser(given.get("project_root", "."))
    config = AgentConfig(
        open_project(folder or (home and os.path.join(home, root))), **given, role=role
    )
    tier = describe_worker(tier or config.default_tier).tier
    parked = config.parked_stale_after or max(2 * config.stale_after, _LEAST_PARKED_HOURS)
    return replace(
        config,
        agent_id=agent_id or config.agent_id,
        default_tier=tier,
        worker_tiers=config.worker_tiers or (tier,),
        parked_stale_after=parked,
    )


def _read(path: str) -> dict[str, Any]:
    if not isinstance(data := read_yaml(path) or {}, dict):
        raise UnreadableFile(path, "expected lines such as `agent_id: my-agent`")
    try:
        refuse_misspelt_keys(data, keys_of(AgentConfig))
        return validate(AgentConfig, data)
    except ValueError as error:
        raise UnreadableFile(path, str(error)) from None
