"""Board definitions, their validation and their routing rules. Pure: no I/O."""
