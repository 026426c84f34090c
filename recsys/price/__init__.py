"""What should this cost? A market value that knows no owner, a second layer that tailors it, and tenure."""
