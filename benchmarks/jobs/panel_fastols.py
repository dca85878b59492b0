import maketables
import pandas as pd

import fastols

panel = pd.read_parquet("rows.parquet")
formulas = [f"wage ~ union + tenure | year{more}" for more in ("", " + worker", " + worker + firm")]
fits = [fastols.ols(each, data=panel, cov_type="cluster", clusters="firm") for each in formulas]
print(fastols.to_latex(maketables.ETable(fits)))
answer = [fit["union"].estimate for fit in fits]
