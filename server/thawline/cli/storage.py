"""`thawline backup` and `thawline copy`."""

from pathlib import Path

from thawline.cli.shared import ConfigPath, console, load_config


def backup(dest: Path, /, *, config: ConfigPath = None) -> None:
    """Copy the database and the current model into a folder, while the server runs.

    Parameters
    ----------
    dest
        A new folder. It can take the place of .thawline as it is.
    """
    from thawline.store import moving

    position = moving.back_up(load_config(config).storage, dest)
    console.print(f"Backed up the log to position {position:,} in {dest}")


def copy(url: str, /, *, config: ConfigPath = None) -> None:
    """Copy the database into an empty one, keeping its models valid. Stop the server first.

    Parameters
    ----------
    url
        postgresql://USER@HOST/NAME or sqlite:///PATH. Give a password in PGPASSWORD.
    """
    from thawline.store import moving

    name, position = moving.copy(load_config(config).storage, url)
    console.print(f"Copied the log to position {position:,} into {name}")
    console.print("Set THAWLINE_DATABASE_URL or storage.url to use it.")
