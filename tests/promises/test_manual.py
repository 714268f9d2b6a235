"""The links between the project's pages."""

import re

from harness import ROOT


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.MULTILINE | re.DOTALL)


def anchors(page):
    """As GitHub makes them."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def resolves(page, link):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors(target))


def test_every_relative_link_resolves():
    tops = [top for top in ROOT.glob("*/") if not re.match(r"build|data$|\.git$", top.name)]
    pages = [*ROOT.glob("*.md"), *(page for top in tops for page in top.rglob("*.md"))]
    pages = [page for page in pages if "node_modules" not in page.parts]
    links = [(page, link) for page in pages for link in re.findall(r"]\(([^):]+)\)", prose(page))]
    assert links
    assert not [f"{page}: {link}" for page, link in links if not resolves(page, link)]
