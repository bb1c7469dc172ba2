"""Trials and best configs in a database. Plain records in and out."""
