"""The work that waits. Every kind is retried by `tasks`."""
