"""Many small fits in one call, one for each key. Rolling windows store their results alike."""
