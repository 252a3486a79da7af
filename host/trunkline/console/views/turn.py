"""A run as the pages show it: one turn of a conversation."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from urllib.parse import quote, urlencode

from trunkline.agent.examples import Example
from trunkline.agent.outcome import WriteSummary
from trunkline.agent.runs import Run
from trunkline.agent.states import ENDED, ENDED_OR_WAITING, WAITING, State
from trunkline.catalog.tool import Tool
from trunkline.console import forms
from trunkline.console.i18n import current_language
from trunkline.console.labels import tool_title
from trunkline.console.page_request import PageRequest
from trunkline.console.results.failure_text import plain_message, without_tool_advice
from trunkline.console.results.links import Links
from trunkline.console.results.report import ReportPart, view_report
from trunkline.console.services import ConsoleServices
from trunkline.console.views.approval import ApprovalView, find_approvals_of_run
from trunkline.skills.reports import Source
from trunkline.store.call_tree import tree_of
from trunkline.store.rows import CallTree
from trunkline.web.access import CONSOLE_PATH

_MAX_CALLS = 20
_FAILED_STEP = re.compile(
    r"^- (?P<tool>[A-Za-z][\w-]*?__[A-Za-z][\w-]*): (?P<why>.*)", re.MULTILINE
)
_WEB_ADDRESS = re.compile(r"https?://[^\s/\\]", re.IGNORECASE)
_RESOURCE_URI = re.compile(r"(?!file:|https?:)[a-z][a-z0-9+.-]*://", re.IGNORECASE)


@dataclass(frozen=True)
class SourceLink:
    """A source in the list under an answer."""

    title: str
    address: str | None
    """None for one that no server offers to read, such as a row of an imported file."""
    is_outside: bool = False


@dataclass(frozen=True)
class Turn:
    """A run, with what its templates need."""

    run: Run
    approvals: list[ApprovalView]
    fields: list[forms.FormField]
    """The inputs that the run asks for."""
    examples: list[Example]
    keys: Links
    tools: Collection[Tool]
    """Those that a message may name."""

    @property
    def address(self) -> str:
        """Of the conversation's page."""
        return conversation_address(self.run.conversation)

    @cached_property
    def calls(self) -> CallTree:
        """Those that the chat lists."""
        return tree_of(self.run.calls, _MAX_CALLS)

    @property
    def writes(self) -> list[WriteSummary]:
        """Those that are listed: all that are not done, and the first few that are."""
        done = [n for n, write in enumerate(self.run.writes) if write.kind == "done"]
        left_out = set(done[_MAX_CALLS:])
        return [write for n, write in enumerate(self.run.writes) if n not in left_out]

    @property
    def is_working(self) -> bool:
        return self.run.state not in ENDED_OR_WAITING

    @property
    def has_ended(self) -> bool:
        return self.run.state in ENDED

    @property
    def is_expired(self) -> bool:
        """It waits for approval, and nobody can give that any more."""
        statuses = {approval.status for approval in self.approvals}
        is_over = not statuses or ("expired" in statuses and "pending" not in statuses)
        return self.run.state == State.WAITING_APPROVAL and is_over

    @property
    def status(self) -> str | None:
        """For its badge. None for a refusal, which is only a reply."""
        match self.run.problem and self.run.problem.kind:
            case "stopped":
                return "cancelled" if self.run.transitions[-1]["from"] in WAITING else "stopped"
            case "withdrawn":
                return "withdrawn"
            case _ if self.is_expired:
                return "expired"
            case _:
                return None if self.run.declined else self.run.state

    @property
    def report(self) -> list[ReportPart]:
        """The answer, with none of the additions for a terminal."""
        run = self.run
        return view_report(self.readable(run.message or ""), run.display, run.sources, self.keys)

    @property
    def problem_detail(self) -> str:
        """A run of an earlier release has only the sentence of its last move."""
        run = self.run
        return self._plain(run.problem.subject if run.problem else run.transitions[-1]["why"])

    @property
    def other_warnings(self) -> list[str]:
        return [self._plain(one.text) for one in self.run.typed_warnings if one.kind == "other"]

    def readable(self, text: str) -> str:
        """A skill's report names each step that failed by its tool. A model's text stays."""
        if self.run.mode != "skill":
            return text
        return _FAILED_STEP.sub(lambda line: _describe_failed_step(line, self.tools), text)

    def readable_question(self, text: str) -> str:
        """A skill asks again for an input with a server's error as its first line."""
        first, line_end, rest = self.readable(text).partition("\n")
        is_error = rest[:1].strip() != ""  # an empty line follows what was understood
        return (without_tool_advice(first, self.tools) if is_error else first) + line_end + rest

    def why_not_written(self, write: WriteSummary) -> str:
        calls = (call for call in self.run.calls if call["id"] == write.call_id)
        why = self._plain(next((call["answer"] or "" for call in calls), ""))
        return "" if self.run.problem and why in self.problem_detail else why

    @staticmethod
    def links(sources: list[Source]) -> list[SourceLink]:
        return [_link_to(source) for source in sources]

    def _plain(self, message: str) -> str:
        return plain_message(message, self.tools)


async def make_turn(page: PageRequest, services: ConsoleServices, run: Run) -> Turn:
    examples: list[Example] = []
    if run.suggested_skills:
        offered = await services.agent.examples(page.actor, current_language())
        examples = [one for name in run.suggested_skills for one in offered if one.skill == name]
    approvals = await find_approvals_of_run(services, page.actor, run)
    catalog = services.runtime.catalogs.known(page.person)
    keys = Links.to_servers(catalog, page.actor, {call["server"] for call in run.calls})
    fields = forms.fields_of(run.form or {}, is_shipped=True)
    return Turn(run, approvals, fields, examples, keys, catalog.tools.values())


def conversation_address(conversation: str) -> str:
    return f"{CONSOLE_PATH}/chat/{quote(conversation)}"


def _describe_failed_step(line: re.Match[str], tools: Collection[Tool]) -> str:
    title, why = tool_title(line["tool"]), plain_message(line["why"], tools)
    return f"- {title}: {why}" if why else f"- {title}"


def _link_to(source: Source) -> SourceLink:
    title, uri = source["title"], source["uri"]
    if _WEB_ADDRESS.match(uri):
        return SourceLink(title, uri, is_outside=True)
    if not _RESOURCE_URI.match(uri):
        return SourceLink(title, None)
    query = {"uri": uri, "cited": title} if uri.startswith("knowledge:") else {"uri": uri}
    return SourceLink(title, f"{CONSOLE_PATH}/source?{urlencode(query)}")
