"""Import from the files that people have, and export of everything stored."""

from thawline.files.events import import_events
from thawline.files.exports.experiments import export_experiments
from thawline.files.exports.restoring import import_export
from thawline.files.exports.writing import export
from thawline.files.options import EventOptions, ItemOptions, UserOptions
from thawline.files.records import import_items, import_users
from thawline.files.report import Rejection, Report, Watcher

__all__ = [
    "EventOptions",
    "ItemOptions",
    "Rejection",
    "Report",
    "UserOptions",
    "Watcher",
    "export",
    "export_experiments",
    "import_events",
    "import_export",
    "import_items",
    "import_users",
]
