"""Thawline's own files: everything stored, written out and read back exactly."""
