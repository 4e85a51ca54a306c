"""The background work: the scheduler, the dispatcher, and a module for each stage. `stages` gives their order."""
