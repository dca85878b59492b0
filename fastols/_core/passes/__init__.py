"""How a pass over the rows is shared between threads, and the passes that apply or score a fit."""
