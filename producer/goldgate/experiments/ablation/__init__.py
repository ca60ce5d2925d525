"""`goldgate ablate`, which measures what each rule is worth."""
