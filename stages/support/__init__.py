"""What keeps every stage's record in dvc.lock true. Nothing here changes a result."""
