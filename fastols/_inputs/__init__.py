"""Arrays, frames and streams become checked tables here, once, without being copied."""
