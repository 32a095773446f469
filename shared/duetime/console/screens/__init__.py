"""Each module has the routes of a few screens. A GET answers with a page, and a POST with JSON."""
