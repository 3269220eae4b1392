"""Reading logs, and what counts as a link. Outside ids become indices here."""
