"""Loading the policy and the skills from the registry's files after an edit."""

import logging
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace

from trunkline.guard.policy import Policy
from trunkline.guard.refused_edits import NarrowedRegistry, lock_out, narrow
from trunkline.guard.rules import Rules
from trunkline.registry.loader import Registry, load_registry
from trunkline.registry.recovery import read_bytes_or_empty, recover_registry
from trunkline.registry.redaction import HIDDEN
from trunkline.runtime.slow_checks import check_apprise_urls, load_rules
from trunkline.skills.skill_set import SkillSet
from trunkline.sources.disk_cache import DiskCache
from trunkline_common.errors import TrunklineError, UsageError
from trunkline_common.json_values import as_object

log = logging.getLogger(__name__)

_VALUE_IN_A_KEY = re.compile(r"(?i)((?:token|secret|password|key)[:=])\S+(?=: )")
"""YAML reads `{token:abc}` as one key, and an error names the key."""


@dataclass(frozen=True)
class Configuration:
    """All that a reload replaces. It is built off the event loop, because that is slow."""

    policy: Policy
    skills: SkillSet


@dataclass(frozen=True)
class RefusedEdit:
    """Why the registry's files, as they are now, are not in force."""

    problems: list[str]
    """Most start with a file and a line. Secrets are masked. See `may_see_reasons`."""
    refuses_all_calls: bool
    """True if not even what the edit takes away could be read."""


class ConfigurationLoader:
    """Builds a `Configuration` from the files. An invalid edit can only take access away."""

    def __init__(self, content: bytes, cache: DiskCache) -> None:
        """`content` is that of the registry's file when the host started."""
        self._accepted_content, self._cache = content, cache
        self.refused_edit: RefusedEdit | None = None

    def load_changes(
        self, current: Configuration, check: Callable[[Registry], object]
    ) -> Configuration | None:
        """What the files now put in force, or None if that is no change. It blocks."""
        in_force, edited = current.policy.registry, None
        try:
            content = read_bytes_or_empty(in_force.path)
            edited = load_registry(in_force.path)
            if edited.settings.store != in_force.settings.store:
                problem = edited.document.problem(("store",), "a new store needs a restart.")
                raise UsageError(problem)
            check(edited)
            configuration = self._load_accepted(current, edited)
        except Exception as error:
            log.warning(
                "the edit is refused, and only what it takes away applies: %s",
                error,
                exc_info=not isinstance(error, TrunklineError),
            )
            return self._load_refused(current, edited, error)
        self._accepted_content, self.refused_edit = content, None
        return configuration

    def _load_accepted(self, current: Configuration, registry: Registry) -> Configuration | None:
        check_apprise_urls(registry, self._cache)
        skills, policy = SkillSet(registry), current.policy
        was_narrowed = isinstance(policy.registry, NarrowedRegistry)
        if _means_the_same(current, registry, skills) and not was_narrowed:
            return None  # some IDEs rewrite their file all the time
        return Configuration(Policy(registry, load_rules(registry, self._cache), policy), skills)

    def _load_refused(
        self, current: Configuration, edited: Registry | None, error: Exception
    ) -> Configuration | None:
        policy, is_locked = current.policy, False
        try:
            configuration = self._load_narrowed(current, edited)
        except Exception:
            reason = "Every call is refused until the registry is valid: the edit cannot be read."
            log.exception(reason)
            locked, is_locked = lock_out(policy.registry, reason), True
            configuration = Configuration(Policy(locked, policy.rules, policy), current.skills)
        # The narrowed policy also knows the secrets that only the edit names.
        mask = (configuration or current).policy.masks.for_record
        problems = _VALUE_IN_A_KEY.sub(rf"\1{HIDDEN}", mask.text(str(error)))
        self.refused_edit = RefusedEdit(problems.splitlines(), is_locked)
        return configuration

    def _load_narrowed(
        self, current: Configuration, edited: Registry | None
    ) -> Configuration | None:
        policy, skills = current.policy, current.skills
        readable = edited or recover_registry(policy.registry, self._accepted_content)
        narrowed = narrow(policy.registry, readable)
        with suppress(OSError):
            skills = SkillSet(narrowed)
        if _means_the_same(current, narrowed, skills):
            return None
        return Configuration(Policy(narrowed, Rules(narrowed, lazily=True), policy), skills)


def _means_the_same(current: Configuration, registry: Registry, skills: SkillSet) -> bool:
    return _meaning(registry, skills) == _meaning(current.policy.registry, current.skills)


def _meaning(registry: Registry, skills: SkillSet) -> list[object]:
    """Equal for two registries that behave alike."""
    written = as_object(as_object(registry.document.data).get("principals"))
    return [
        registry.settings,
        list(registry.settings.principals),  # their order decides whom a JWT names
        # The settings of a disabled principal lack the values that name an unset variable.
        [entry for name, entry in written.items() if ("principals", name) in registry.disabled],
        registry.disabled,
        registry.aliases,
        registry.secrets,
        registry.watched_files,
        registry.source_files,
        [replace(skill, document=None) for skill in skills.skills.values()],
        skills.set_aside,
        skills.watched_files,
    ]
