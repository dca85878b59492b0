"""Arrays, frames and streams become checked tables here. `request.py` is the place to start."""
