"""Reading of the findings inside summary comments, and their merging with line comments."""
