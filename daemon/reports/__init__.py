"""From a result to the objects that go back to the PACS."""
