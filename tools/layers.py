"""Checks the includes of src/ against the table of layers in the architecture page."""

import re
from pathlib import Path

PAGE = "docs/internals/architecture.md"


def read_layers(page: str) -> dict[str, set[str]]:
    """Each layer, with all that it may include. A row may name only the rows above it."""
    section = page.partition("## Layers")[2].partition("\n## ")[0]
    layers: dict[str, set[str]] = {}
    for name, named in re.findall(r"^\| `([\w/]+)` \|.*\|(.*)\|$", section, re.MULTILINE):
        layers[name] = {name}.union(*(layers[below] for below in re.findall("`(.*?)`", named)))
    return layers


def misplaced_includes(root: Path, files: list[Path]) -> list[str]:
    """A message for each include of these files that does not point down the layers."""
    layers = read_layers((root / PAGE).read_text())
    source = root / "src"

    def layer_of(path: Path) -> str | None:
        return next((str(folder) for folder in path.parents if str(folder) in layers), None)

    messages = []
    for file in (file for file in files if file.is_relative_to(source)):
        name = file.relative_to(source)
        layer = layer_of(name)
        if layer is None:
            messages.append(f"src/{name}: its folder is not among the layers of {PAGE}")
            continue
        for header in re.findall(r'^#include "(.*)"', file.read_text(), re.MULTILINE):
            target = layer_of(Path(header))
            if target is not None and target not in layers[layer]:
                messages.append(f"src/{name}: {layer} may not include {header}: see {PAGE}")
    return messages
