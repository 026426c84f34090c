"""`recsys init`: a first config, guessed from files' columns. Each guess is written where it can be corrected."""
