"""A fit for people to read: the summary, tables and figures."""
