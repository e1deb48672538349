"""MkDocs hooks: they write the API reference's pages, typeset equations, and adapt links that leave the manual."""

import html
import inspect
import re
from pathlib import Path

import reference
from math_core import LatexError, LatexToMathML
from mkdocs.exceptions import PluginError
from mkdocs.structure.files import File

PAGES = reference.pages()


def address(title):
    return "api/" + re.sub(r"\W+", "-", title.lower()) + ".md"


def short(name):
    """A name without its modules, such as ``GAMLSSResults.predict``."""
    return re.sub(r"^([a-z_]+\.)+", "", name)


def api_page(title, things):
    """A table of the page's names with their first lines, and then what makes mkdocstrings show each."""
    lines = [f"# {title}", "", "| Name | Summary |", "|---|---|"]
    for name, thing in things.items():
        summary = " ".join((reference.function_of(thing).__doc__ or "").split("\n\n")[0].split())
        lines.append(f"| [`{short(name).removeprefix('GAMLSSResults.')}`][{name}] | {summary} |")
    for name in things:
        owner = things.get(name.rpartition(".")[0])
        options = f"heading_level: {3 if inspect.isclass(owner) else 2}, heading: {short(name)}"
        lines += ["", f"::: {name}", f"    options: {{{options}, toc_label: {name.rpartition('.')[2]}}}"]
    return "\n".join(lines)


def on_config(config):
    section = next(entry["API reference"] for entry in config.nav if "API reference" in entry)
    section[1:] = map(address, PAGES)


def on_files(files, config):
    for title, things in PAGES.items():
        files.append(File.generated(config, address(title), content=api_page(title, things)))


def on_page_markdown(markdown, page, config, files):
    if page.file.src_uri == "api.md":
        markdown += "\n## Every name\n\n| Page | Names |\n|---|---|\n"
        for title, things in PAGES.items():
            links = ", ".join(f"[{name.rpartition('.')[2]}][{name}]" for name in things)
            markdown += f"| [{title}]({address(title)}) | {links} |\n"
    manual = Path(config.docs_dir).resolve()
    here = (manual / page.file.src_uri).parent

    def named_if_outside(link):
        """The site holds only the manual, so a link to another file of the repository becomes that file's path."""
        target = (here / link[2]).resolve()
        if target.is_relative_to(manual) or not target.exists():
            return link[0]
        path = target.relative_to(manual.parent).as_posix()
        return f"`{path}`" if path.endswith(link[1].strip("`")) else f"{link[1]} (`{path}`)"

    return re.sub(r"\[([^\]]+)\]\((\.\./[^)#]+)[^)]*\)", named_if_outside, markdown)


def without_defaults(content):
    """Leave defaults to the signature. mkdocstrings reads choices as a tuple, whose first is the default."""
    content = re.sub(r"</code>, default:\s*<code>.*?</code>\s*\)", "</code>)", content)
    return re.sub(r"\(<code>\((.*)\)</code>\s*\)", r"(<code>\1</code>)", content)


def with_equations(content, page):
    """Turn the LaTeX that arithmatex has marked into MathML, which browsers draw with no script or network."""

    def typeset(found):
        try:
            mathml = LatexToMathML().convert_with_local_state(html.unescape(found[2]), displaystyle=found[1] == "div")
        except LatexError as error:
            raise PluginError(f"{page.file.src_uri} has an equation that cannot be typeset: {error}") from None
        return f'<{found[1]} class="equation">{mathml}</{found[1]}>'

    return re.sub(r'<(span|div) class="arithmatex">\\[(\[](.*?)\\[)\]]</\1>', typeset, content, flags=re.DOTALL)


def on_page_content(content, page, config, files):
    return with_equations(without_defaults(content), page)
