"""The report: one HTML file, made from the database alone."""
