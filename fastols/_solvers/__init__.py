"""From rows in memory or in batches to a solution, by the design and the route that suit them."""
