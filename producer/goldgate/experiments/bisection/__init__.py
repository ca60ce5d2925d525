"""`goldgate bisect`, which names the edits that cause a regression."""
