"""The processes of `thawline serve`: a supervisor, its workers, and the trainer."""
