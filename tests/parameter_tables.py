"""Write the manual's tables of parameters from the configs' own fields. `make docs` runs this.

A table follows a line `<!-- keys: module:Class -->`. After the class may come `prefix=TEXT`, which
is put before each key, and `without=A,B`, which leaves out the keys that start with those.
"""

import re

from rollbook.core.parameters import parameters_of
from rollbook.core.registry import resolve
from tests.folders import REPOSITORY

PAGES = sorted(REPOSITORY.glob("docs/*.md"))
_TABLE = re.compile(r"^(<!-- keys: (\S+)(.*?) -->\n)(?:\n?\|.*\n)*", re.MULTILINE)


def table_of(config, prefix="", without=""):
    lines = ["| Key | Default | Meaning |", "|---|---|---|"]
    for parameter in parameters_of(config):
        if parameter.key.startswith(tuple(filter(None, without.split(",")))):
            continue
        meaning = parameter.description
        if not all(f"`{choice}`" in meaning for choice in parameter.choices):
            meaning += f" One of {', '.join(f'`{choice}`' for choice in parameter.choices)}."
        lines.append(f"| `{prefix}{parameter.key}` | {parameter.default} | {meaning} |")
    return "\n".join(lines) + "\n"


def renewed(text):
    def renew(found):
        options = dict(word.split("=") for word in found[3].split())
        return f"{found[1]}\n{table_of(resolve(f'rollbook.{found[2]}'), **options)}"

    return _TABLE.sub(renew, text)


if __name__ == "__main__":
    for page in PAGES:
        page.write_text(renewed(page.read_text()))
