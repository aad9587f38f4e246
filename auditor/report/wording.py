"""The templates and their words, with a user's own files laid over them, run in a sandbox."""

import re
import tomllib
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib.resources import files
from operator import attrgetter
from pathlib import Path
from typing import Any

from jinja2 import BaseLoader, Environment, StrictUndefined, TemplateNotFound
from jinja2.loaders import split_template_path
from jinja2.sandbox import ImmutableSandboxedEnvironment
from markupsafe import Markup
from pydantic import BaseModel

from auditor.core.errors import InputError, Problem
from auditor.core.files import read_text
from auditor.core.measurements import Metric
from auditor.core.report import WORST_FIRST, Report
from auditor.report import (
    appendices,
    charts,
    declarations,
    findings,
    numbers,
    page_one,
    remedies,
    sections,
    standing,
    text,
)

BUILT_IN = Path(str(files("auditor.templates")))
SUFFIXES = (".html", ".j2", ".css")
MAX_BYTES = 5_000_000  # room for a font inside a style sheet

# XML cannot hold these, and a terminal would obey them. The last two ranges reverse the text after them.
_CONTROLS = re.compile(
    "[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff\u202a-\u202e\u2066-\u2069]"
)


def printable(content: str) -> str:
    """Replace the control characters that XML cannot hold, or that a terminal would obey."""
    return _CONTROLS.sub("\N{REPLACEMENT CHARACTER}", content)


class Wording:
    """The templates, ready to render a page or a single sentence. Files in `folder` override them."""

    def __init__(self, folder: Path | None = None) -> None:
        if folder and not folder.is_dir():
            raise InputError(Problem("no such folder of templates", folder))
        self._folder = folder
        self._environment = _environment(folder) if folder else _built_in_environment()
        self._sentence = self._environment.from_string(
            "{% import 'sentences.j2' as say %}{{ say[name](*arguments) }}"
        )
        if folder:
            with self._locating():  # now, so that a slip does not cost the user a whole audit
                for name in _overridden(folder):
                    self._environment.get_template(name)

    def say(self, name: str, *arguments: object) -> str:
        """Render a macro of sentences.j2 as one line of plain text."""
        with self._locating():
            line = Markup(self._sentence.render(name=name, arguments=arguments)).striptags()
        return printable(line.replace("\N{NO-BREAK SPACE}", " "))

    def page(self, report: Report) -> str:
        """Render the whole report as HTML."""
        with self._locating():
            return printable(self._environment.get_template("report.html").render(report=report))

    @contextmanager
    def _locating(self) -> Iterator[None]:
        """Turn a failure into an `InputError` at the last line of the user's templates that ran."""
        try:
            yield
        except InputError:
            raise
        except Exception as error:
            if not self._folder:
                raise
            places = [(Path(at.filename), at.lineno) for at in traceback.extract_tb(error.__traceback__)]
            own = [(file, line) for file, line in places if _is_template(file, self._folder)]
            cause = f"no template named {error}" if isinstance(error, TemplateNotFound) else str(error)
            raise InputError(Problem(cause, *(own[-1] if own else (self._folder, None)))) from None


def _overridden(folder: Path) -> list[str]:
    known = [path.relative_to(BUILT_IN).as_posix() for path in BUILT_IN.rglob("*") if path.suffix in SUFFIXES]
    names = sorted(name for name in ("custom.css", *known) if (folder / name).is_file())
    if not names and not any(folder.glob("wording/*.toml")):
        expected = "custom.css, wording/*.toml or a file with the name of a built-in template"
        raise InputError(Problem(f"overrides nothing; expected {expected}", folder))
    return names


def _is_template(file: Path, folder: Path) -> bool:
    return file.is_relative_to(folder) and file.suffix in SUFFIXES


class _Sandbox(ImmutableSandboxedEnvironment):
    def is_safe_attribute(self, obj: Any, attr: str, value: Any) -> bool:
        if isinstance(obj, BaseModel):  # pydantic's own methods can read and unpickle files
            return attr in type(obj).model_fields
        return super().is_safe_attribute(obj, attr, value)


class _Loader(BaseLoader):
    """The user's file, else the built-in one. `built-in/NAME` lets a file extend the one that it replaces."""

    def __init__(self, folder: Path | None) -> None:
        self._folders = [folder, BUILT_IN] if folder else [BUILT_IN]

    def get_source(self, environment: Environment, template: str) -> tuple[str, str, None]:
        name = template.removeprefix("built-in/")
        for folder in self._folders if name == template else [BUILT_IN]:
            path = folder.joinpath(*split_template_path(name))
            if path.is_file() and (folder is BUILT_IN or path.resolve().is_relative_to(folder.resolve())):
                return read_text(path, max_bytes=MAX_BYTES), str(path), None
        raise TemplateNotFound(template)


@cache
def _built_in_environment() -> Environment:
    """Compile the built-in templates once, for the files and for the terminal."""
    return _environment(None)


def _environment(folder: Path | None) -> Environment:
    environment = _Sandbox(
        loader=_Loader(folder),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        optimized=False,  # folding constants takes longer than it saves in one rendering
    )

    def attack_wording(attack: str) -> object:
        return environment.select_template([f"attacks/{attack}.j2", "attacks/other.j2"]).module

    environment.tests |= {
        "one_sided": numbers.is_one_sided,
        "open_above": numbers.is_open_above,
        "holding": numbers.holds,
        "clearly_above": numbers.is_clearly_above,
        "lacking_data": findings.lacks_data,
        "protecting_people": remedies.protects_people,
    }
    environment.filters |= {
        "number": numbers.number,
        "bound": numbers.bound,
        "counted": numbers.counted,
        "series": numbers.series,
        "day": numbers.day,
        "limit": attrgetter("limit"),
        "sentence": text.sentence,
        "upper_first": text.upper_first,
        "lower_first": text.lower_first,
        "position": charts.position,
        "svg_uri": charts.svg_uri,
        "value": findings.value_of,
        "judged": findings.judged,
        "judged_metric": findings.judged_metric,
        "narrowed": findings.narrowed,
        "rule_on": findings.rule_on,
        "best_methods": findings.best_methods,
        "method_curves": findings.method_curves,
        "remarks": findings.remarks,
        "tally": findings.tally,
        "columns": findings.columns,
        "by_attack": remedies.by_attack,
        "remedy": remedies.remedy,
        "still_open": remedies.still_open,
    }
    environment.globals |= {
        "words": _words(folder),
        "attack_wording": attack_wording,
        "sections": sections.sections,
        "standings": standing.standings,
        "page_one": page_one.page_one,
        "rationales": appendices.rationales,
        "changes": appendices.changes,
        "evidence": appendices.evidence,
        "tried": appendices.tried,
        "gauge": charts.gauge,
        "guessing": charts.guessing,
        "line_chart": charts.line_chart,
        "METRICS": declarations.metric_specs(),
        "MITIGATIONS": declarations.mitigations_by_attack(),
        "STATUSES": WORST_FIRST,
        "BREACHES": ("fail", "known", "waived", "advisory"),
        "UNDEFINED": Metric(),
    }
    return environment


def _words(folder: Path | None) -> dict[str, Any]:
    words: dict[str, Any] = {}
    for root in filter(None, (BUILT_IN, folder)):
        for path in sorted(root.glob("wording/*.toml")):
            try:
                _merge(words, tomllib.loads(read_text(path, max_bytes=MAX_BYTES)), path)
            except tomllib.TOMLDecodeError as error:
                line = re.search(r"at line (\d+)", str(error))
                raise InputError(Problem(f"not valid TOML: {error}", path, line and int(line[1]))) from None
    return words


def _merge(words: dict[str, Any], changes: dict[str, Any], path: Path, key: tuple[str, ...] = ()) -> None:
    for name, change in changes.items():
        if type(words.get(name, change)) is not type(change):
            kinds = {"dict": "a table", "list": "a list", "str": "text", "bool": "true or false"}
            kind = kinds.get(type(words[name]).__name__, "a number")
            raise InputError(Problem(f"expected {kind}", path, key=(*key, name)))
        if isinstance(change, dict):
            _merge(words.setdefault(name, {}), change, path, (*key, name))
        else:
            words[name] = change
