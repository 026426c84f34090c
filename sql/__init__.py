"""The SQL, as Jinja templates. `recsys.database.render` fills them in."""
