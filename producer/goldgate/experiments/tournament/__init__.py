"""`goldgate experiment`: finding the best of several variants. `scores` and `racing` are pure functions."""
