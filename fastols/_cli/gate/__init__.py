"""`fastols gate`: fail a commit that made any asv suite slower. Start at `command.py`."""
