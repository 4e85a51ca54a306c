"""What a running process stands on: the database, the file store, the lock, logs, health and cores."""
