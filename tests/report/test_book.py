"""The book's page generator, and the built book (`python -m omicskit.report.book`)."""

import importlib.util
import re
from pathlib import Path
from urllib.parse import unquote, urlsplit
from urllib.request import url2pathname

import nbformat
import pytest
from browsing import chromium_page, undrawn_charts

import omicskit as ok
from omicskit.report.book import BOOK_DIRECTORY, list_notebook_pages
from omicskit.report.execute import read_notebook
from omicskit.report.materials import ROOT

HTML_DIRECTORY = ROOT / "build" / "book" / "source" / "_build" / "html"
LIST_CLIPPED_ELEMENTS = """() => [...document.querySelectorAll("article.bd-article, article *")]
    .filter(element => !element.closest("span.math, mjx-container *"))  // clipped by design
    .filter(element => element.clientWidth > 1 && element.checkVisibility())
    .filter(element => element.scrollWidth > element.clientWidth + 2)
    .filter(node => node.matches("article") || getComputedStyle(node).overflowX != "visible")
    .map(element => `clipped: ${element.className} ${element.textContent.trim().slice(0, 60)}`)"""

spec = importlib.util.spec_from_file_location("generator", BOOK_DIRECTORY / "generate_pages.py")
spec.loader.exec_module(generator := importlib.util.module_from_spec(spec))


@pytest.mark.parametrize("name", ok.METHODS)
def test_method_page_links_to_api_benchmarks_and_lesson(name, tmp_path):
    (tmp_path / "methods").mkdir()
    generator.write_method_page(ok.METHODS[name], tmp_path, patterns=[])
    page = (tmp_path / "methods" / f"{name}.md").read_text(encoding="utf-8")
    assert "{py:class}" in page and f"methods/{name}.md" in generator.build_choosing_page()
    benchmark, *others, lesson = re.findall(r"\{doc\}`/([^`]+)`", page)
    notebooks = {path.with_suffix("").as_posix() for path in list_notebook_pages()}
    assert {benchmark, *others, lesson} <= notebooks and lesson.startswith("tutorials/")


@pytest.mark.parametrize("name", ["snf", "paradigm"])
def test_example_is_inserted_before_first_section(name, tmp_path):
    path = tmp_path / "methods" / f"{name}.md"
    path.parent.mkdir()
    path.write_text("# Title\n\nSummary.\n\n## Equations\n", encoding="utf-8")
    generator.write_method_page(ok.METHODS[name], tmp_path, patterns=["*"])
    page = path.read_text(encoding="utf-8")
    assert page.index("Summary.") < page.index("## Example") < page.index("## Equations")
    images = re.findall(r"!\[.*?\]\(/(.*?)\)", page)
    assert [(tmp_path / image).read_bytes()[:4] for image in images] == [b"\x89PNG"] * 2


def test_only_first_use_of_term_in_prose_is_linked():
    protected = "# Cox model\n`Cox model` [Cox model](a.md)\n```\nCox model\n```\n"
    linked = generator.link_glossary_terms(f"{protected}A view, a cox model, a Cox model.")
    assert linked == protected + "A view, a {term}`cox model <Cox model>`, a Cox model."


def test_glossary_link_becomes_term_role():
    converted = generator.convert_glossary_links("[**d**](glossary.md#Cohen's-d)")
    assert converted == "**{term}`d <Cohen's d>`**"


@pytest.mark.parametrize("path", sorted(ROOT.glob("notebooks/benchmarks/*.ipynb")), ids=str)
def test_benchmark_page_starts_with_conclusions_and_collapses_code(path):
    notebook = read_notebook(path)
    cell_ids = {cell.id for cell in notebook.cells}
    generator.move_conclusions_first(notebook)
    generator.collapse_code(notebook)
    nbformat.validate(notebook)
    assert "conclusions" in notebook.cells[1].source.splitlines()[0].lower()
    assert {cell.id for cell in notebook.cells} == cell_ids
    for cell in notebook.cells:
        assert cell.cell_type != "code" or {"hide-input", "remove-input"} & {*cell.metadata.tags}


def test_table_of_contents_has_every_manual_page_and_one_starting_page():
    contents = (BOOK_DIRECTORY / "_toc.yml").read_text(encoding="utf-8")
    for path in BOOK_DIRECTORY.glob("manual/*.md"):
        assert f"file: manual/{path.stem}\n" in contents
    assert "quickstart" in contents and "notebooks/start" not in contents


@pytest.mark.browser
@pytest.mark.skipif(not HTML_DIRECTORY.exists(), reason="the book has not been built")
def test_every_page_renders_within_1280_pixels_without_broken_links():
    pages = [path for path in HTML_DIRECTORY.rglob("*.html") if "_static" not in path.parts]
    pages.remove(HTML_DIRECTORY / "index.html")  # a redirect
    expected = {HTML_DIRECTORY / path.with_suffix(".html") for path in list_notebook_pages()}
    assert expected <= set(pages)
    failures, links, anchors = [], set(), {}
    with chromium_page(width=1280) as (page, problems):
        for path in pages:
            page.goto(path.as_uri())
            page.evaluate("() => window.MathJax?.startup?.promise")
            messages = undrawn_charts(page) + page.evaluate(LIST_CLIPPED_ELEMENTS)
            messages += page.locator(".math:not(:has(mjx-container)), mjx-merror").all_inner_texts()
            # The theme declares this constant twice on every notebook page, harmlessly.
            messages += [problem for problem in problems if "THEBE_JS_URL" not in problem]
            failures += [(path.name, message) for message in messages]
            problems.clear()
            links.update(page.eval_on_selector_all("a[href]", "links => links.map(a => a.href)"))
            anchors[path] = page.eval_on_selector_all("[id]", "nodes => nodes.map(node => node.id)")
    for link in map(urlsplit, (link for link in links if str(link).startswith("file:"))):
        target, anchor = Path(url2pathname(link.path)), unquote(link.fragment)
        if not target.exists() or (anchor and anchor not in anchors.get(target, [])):
            failures.append(("broken link", link.geturl()))
    assert not failures, "\n".join(map(str, failures))
