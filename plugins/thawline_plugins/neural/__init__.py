"""What `sequential` and `maml` share. Only `serving` may be imported by a worker."""
