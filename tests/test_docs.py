"""The manual's Python examples run, and its links lead somewhere."""

import re
import shlex
from pathlib import Path

import pytest

from fewtrial.cli import main

ROOT = Path(__file__).parent.parent
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("benchmarks/*.md")])


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "__main__"}
    for block in examples(page):
        exec(compile(block, page.name, "exec"), namespace)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    links = re.findall(r"\]\((?!https?:|#)([^)#\s]+)[^)]*\)", page.read_text(encoding="utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_the_readme_shows_what_the_demo_runs_and_prints(tmp_path, monkeypatch, capsys):
    def commands(name):
        text = (ROOT / name).read_text(encoding="utf-8").replace("\\\n", "")
        return list(
            map(
                shlex.split,
                re.findall(r"^(?:\t\$\(BIN\)/)?fewtrial ((?:fit|report|export) .*)", text, re.MULTILINE),
            )
        )

    def words(text):
        return re.sub(r"[\d.]+ ", "", text)

    monkeypatch.chdir(tmp_path)
    Path("demo").mkdir()
    Path("examples").symlink_to(ROOT / "examples")
    assert commands("README.md") == commands("Makefile")
    assert [main(each) for each in commands("Makefile")] == [0, 0, 0]
    shown = (ROOT / "README.md").read_text(encoding="utf-8").split("```text\n")[1].split("```")[0]
    assert set(words(shown).splitlines()) <= set(words(capsys.readouterr().out).splitlines())
    assert "heater_act" in Path("demo", "heater.h").read_text()
