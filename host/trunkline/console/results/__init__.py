"""Results, reports and failures as people read them. Nothing here knows of a request."""
