"""Outcomes as text, Markdown, JSON, status commits and forge comments."""
