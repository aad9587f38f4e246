from markdown_it import MarkdownIt

from auditor.core.report import Plan, Step
from auditor.report import render
from auditor.report.markdown import MAX_BYTES
from tests.report.builders import every_status, finding, headline, report, target


def test_has_the_verdict_the_headlines_and_the_waivers():
    text = render(every_status(), "md").decode()
    assert text.startswith("# Privacy audit: fail\n")
    assert "5 of 6 rules" in text
    assert headline(finding(), with_limit=False) in text
    assert "30 June 2027" in text


def test_many_tables_fold_with_the_worst_first():
    tables = [finding("hash_inversion", "fail" if n == 25 else "pass", subject=f"c{n}") for n in range(26)]
    rows = [line for line in render(report(target(*tables)), "md").decode().splitlines() if "| Hash" in line]
    assert len(rows) == 6
    assert "c25" in rows[0]
    assert "21 pass" in rows[-1]


def test_the_lines_of_a_plan_cannot_close_their_fence():
    plan = Plan(
        passes=True, steps=[Step(mitigation="rounding", label="Round")], lines="a: |\n ```\n", effects=[]
    )
    assert "````yaml\na: |\n ```\n````" in render(report(target(finding(), plan=plan)), "md").decode()


def test_a_name_mentions_nobody_and_links_nowhere():
    text = render(report(target(finding(), name="@team #12 https://a.example www.b.example")), "md").decode()
    assert not any(active in text for active in ("@team", " #12", "https://", "www.b"))


def test_stays_within_the_size_of_a_step_summary():
    summary = render(report(*(target(finding(missing="é" * 200_000), name=name) for name in "abc")), "md")
    assert len(summary) <= MAX_BYTES
    assert "ends here" in summary.decode()


def test_code_to_copy_stays_code_whatever_it_holds():
    recipe = "protect(model, pad_to={'a_b': 5})\n```\r<blink>"
    steps = [Step(mitigation="padding", label="Pad", recipe=recipe, command="auditor harden TARGET")]
    text = render(report(target(finding(), plan=Plan(passes=True, steps=steps, lines="", effects=[]))), "md")
    fenced = [token.content for token in MarkdownIt().parse(text.decode()) if token.type == "fence"]
    assert fenced == [recipe.replace("\r", "\n") + "\n", "auditor harden TARGET\n"]


def test_without_a_plan_it_still_says_what_to_do():
    assert "try: retrain the model" in render(report(target(finding("membership"))), "md").decode()
