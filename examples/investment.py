"""What firms invest, by a formula on a table with a column of text. Writes investment.png.

The data (Grunfeld 1958, as restored by Kleiber and Zeileis 2008) are in the public domain and come
with statsmodels. They follow 11 US firms from 1935 to 1954, in 1947 dollars.
"""

import matplotlib.pyplot as plt
from statsmodels.datasets import grunfeld

import fastols

firms = grunfeld.load_pandas().data
earlier, later = firms[firms["year"] < 1950], firms[firms["year"] >= 1950]

# The firm's name becomes dummies, so each firm has a level of its own.
fit = fastols.ols("log(invest) ~ log(value) + log(capital) + firm", data=earlier, cov_type="HC1")
print(fit.summary())

# The fit takes raw rows, and computes the logarithms and the dummies itself.
print(f"R² on the last five years: {fit.score(later):.4f}")
forecast = fit.predict({"firm": ["IBM"], "value": [1000], "capital": [250]})
print(f"log investment of IBM at a value of 1000 and a capital of 250: {forecast[0]:.4f}")

fastols.plot.diagnostics(fit, earlier)
plt.savefig("investment.png")
