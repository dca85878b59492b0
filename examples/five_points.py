"""A line through five points. Writes five_points.png."""

import matplotlib.pyplot as plt

import fastols

x, y = [1, 2, 3, 4, 5], [1, 3, 2, 3, 5]

line = fastols.simple(x, y)
print(f"slope {line.slope:.1f}, intercept {line.intercept:.1f}")
print(f"at x = 6 the line gives {line.predict(6):.1f}")

fastols.plot.fit(fastols.ols(x, y), x, y)
plt.savefig("five_points.png")
