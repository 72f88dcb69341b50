import json
import keyword
import re
from importlib import resources
from pathlib import Path
from string import Template
from typing import Literal

from cyclopts import App

from thawline.cli.shared import console
from thawline.domain.errors import InvalidInput

plugins_app = App(name="plugins", help="List plugins, or start a new one.")


@plugins_app.command(name="list")
def list_plugins() -> None:
    """Show each installed plugin with its options and their defaults."""
    from thawline.config.reference import describe
    from thawline.pipeline import registry
    from thawline.plugin import Strategy

    for name in sorted(registry.installed()):
        try:
            plugin = registry.find(name)
        except InvalidInput as error:
            console.print(f"{name}: {error}\n", style="red")
            continue
        kind = "strategy" if issubclass(plugin, Strategy) else "reranker"
        console.print(f"{name} ({kind})", style="bold", end=" ")
        console.print((plugin.__doc__ or "").partition("\n")[0])
        for key, default, meaning in describe(registry.options_type(plugin)):
            console.print(f"  {key} = {default}" + (f"  # {meaning}" if meaning else ""))
        console.print()


@plugins_app.command
def new(name: str, /, *, kind: Literal["strategy", "trainable", "reranker"] = "strategy") -> None:
    """Write an installable package with a working plugin and its tests.

    Parameters
    ----------
    name
        The plugin's name, such as my_picks. It names the new folder too.
    kind
        A strategy, one that learns from the log in the trainer, or a reranker.
    """
    from thawline import plugin as api
    from thawline.config import parse
    from thawline.pipeline import registry

    plugin = name.replace("-", "_")
    if not re.fullmatch(r"[a-z](_?[a-z0-9]){0,60}", plugin):
        raise InvalidInput("the name must be lower-case letters, digits and _, such as my_picks")
    if plugin in registry.installed():
        raise InvalidInput(f"a plugin named {plugin} is installed already")
    title = plugin.title().replace("_", "")
    if keyword.iskeyword(title) or title in api.__all__:
        title += "Plugin"
    # The suffix keeps the package from hiding another, such as `random`.
    names = {"name": name, "plugin": plugin, "package": f"{plugin}_plugin", "Class": title}
    files = {
        "pyproject.toml": "pyproject.toml",
        f"{kind}.py": f"{names['package']}/__init__.py",
        f"test_{kind}.py": f"tests/test_{plugin}.py",
    }
    try:
        Path(name).mkdir()
        for template, target in files.items():
            text = resources.files(__package__).joinpath("starter", f"{template}.in").read_text()
            Path(name, target).parent.mkdir(exist_ok=True)
            Path(name, target).write_text(Template(text).substitute(names))
        Path(name, names["package"], "py.typed").touch()
    except OSError as error:
        raise InvalidInput(f"{name}: {error.strerror}") from None
    console.print(f"Wrote {name}/. Install and test it:\n")
    console.print(f"  pip install -e ./{name} pytest\n  pytest {name}\n")
    console.print("Then name it in thawline.toml, and measure it:\n")
    entry = f'  {plugin} = {{ plugin = "{name}" }}\n'
    if kind == "reranker":
        rerank = json.dumps([*parse("").placements["default"].rerank, plugin])
        console.print(f"  [rerankers]\n{entry}\n  [placements.default]\n  rerank = {rerank}\n")
        console.print("  thawline evaluate --rerank")
    else:
        console.print(f"  [strategies]\n{entry}\n  thawline evaluate --strategy {plugin}")
