"""The dashboard. Nothing else imports Textual."""
