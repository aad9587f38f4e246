"""The manual's commands and example files, run as a reader would, in one folder."""

import re
import shlex
import shutil
from pathlib import Path

import jsonschema
import pytest
from ruamel.yaml import YAML
from typer.testing import CliRunner

from auditor.cli import app
from auditor.policy.policy import load_policy
from auditor.targets import known_names, target_schema

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def commands(page):
    text = "\n".join(blocks(page, "(?:sh|yaml)"))
    return [shlex.split(line) for line in re.findall(r"^(?: *- (?:run: )?)?auditor (.*)", text, re.MULTILINE)]


@pytest.fixture
def checkout(tmp_path, monkeypatch, few_shadows):
    shutil.copytree(ROOT / "sample_targets", tmp_path / "sample_targets")
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.mark.parametrize("page", [page for page in PAGES if commands(page)], ids=lambda page: page.name)
def test_commands(page, checkout):
    for block in blocks(page, "yaml"):
        if named := re.match(r"# (\S+\.yaml)\n", block):
            (checkout / named[1]).write_text(block)
    if page.name == "ci.md":  # it has this repository as a submodule
        (checkout / "privacy-auditor").mkdir()
        (checkout / "sample_targets").rename(checkout / "privacy-auditor/sample_targets")
    if page.name == "report.md":  # it starts from a finished audit
        CliRunner().invoke(app, ["run", "sample_targets/dlrm", "--no-mitigations", "--format", "json"])
    for command in commands(page):
        result = CliRunner().invoke(app, command)
        leaks = command[0] == "run" and "--baseline" not in command and "hardened" not in command[1]
        assert result.exit_code in ((1, 3) if leaks else (0,)), (command, result.output)
        assert "Wrote" in result.output or command[0] in ("check", "schema")


def test_example_targets_and_policies_are_valid():
    examples = [YAML(typ="safe").load(block) for page in PAGES for block in blocks(page, "yaml")]
    targets, policies = ([each for each in examples if key in each] for key in ("kind", "extends"))
    assert len(targets) >= 2
    for target in targets:
        jsonschema.validate(target, target_schema())
    assert len(policies) >= 2
    built_in = len(load_policy("default", known_names())[0].rules)
    assert all(len(load_policy(policy, known_names())[0].rules) >= built_in for policy in policies)


def test_the_github_workflow_has_what_code_scanning_needs():
    workflow = YAML(typ="safe").load(blocks(ROOT / "docs/ci.md", "yaml")[0])
    assert {"push", "pull_request"} <= set(workflow["on"])
    assert {"actions", "security-events"} <= set(workflow["permissions"])
    assert "github/codeql-action/upload-sarif@v4" in [
        s.get("uses") for s in workflow["jobs"]["audit"]["steps"]
    ]


def test_the_python_example(checkout):
    (example,) = blocks(ROOT / "docs/commands.md", "python")
    exec(example, {})
    assert (checkout / "python-report/report.html").exists()


def test_links_lead_somewhere():
    for page in PAGES:
        for file, anchor in re.findall(r"\]\((?!https)([^)#]*)#?([^)]*)\)", page.read_text()):
            linked = page.parent / file if file else page
            assert linked.exists(), (page.name, file)
            if anchor:
                titles = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
                assert anchor in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles]
