"""The HTML pages. Each module holds the routes of one subject."""
