import re
import shlex

import pytest
from podplay._flags import COMMON, FLAGS
from podplay._verbs import VERBS

from tests.support import manual

every_page = pytest.mark.parametrize("page", manual.PAGES, ids=lambda page: page.name)


@pytest.mark.parametrize(
    "page", [page for page in manual.PAGES if "console" in dict(manual.blocks(page))], ids=lambda page: page.name
)
def test_the_worked_examples_print_what_the_page_shows(page, tmp_path, base_env):
    with manual.reader(tmp_path, base_env) as user:
        for command, shown, printed in manual.follow(page, user):
            assert not manual.missing(shown, printed), f"$ {command}\n{printed}"


def test_output_may_differ_in_numbers_and_ids_only():
    printed = "[w1]  loss 0.5\nThe run 20270101-060000-00ab3f succeeded.\n"
    assert not manual.missing(
        "The run 20261225-054446-3fe737 succeeded.\n...\n[w0] loss 12\nThe ... succeeded.", printed
    )
    assert manual.missing("The run 20261225-054446-3fe737 failed.\n[w0] loss", printed) == [
        "The run 20261225-054446-3fe737 failed.",
        "[w0] loss",
    ]


@every_page
def test_every_command_has_a_real_verb_and_that_verbs_flags(page):
    lines = re.findall(r"`podplay\s+([^`]+)`", page.read_text())
    for title, block in manual.blocks(page):
        lines += (
            re.findall(r"(?m)^(?:\$ )?podplay (.*)", block.replace("\\\n", "")) if title in ("sh", "console") else []
        )
    for line in lines:
        verb, *words = shlex.split(re.split(r"\s(?:--|\\?\||&&|#)(?:\s|$)", line)[0])
        if not (verb.isupper() or verb.startswith("-")):
            known = {word for name in f"{VERBS[verb].flags} {COMMON}".split() for word in FLAGS[name].spellings.split()}
            assert {word.partition("=")[0] for word in words if re.match("--?[a-z]", word)} <= {*known, "--help"}, line


@every_page
def test_every_link_leads_to_a_file_and_a_heading(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text())
            assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings], path
