import pandas as pd
import pyfixest

panel = pd.read_parquet("rows.parquet")
formula = "wage ~ union + tenure | csw(year, worker, firm)"
# The default demeaner does not converge where few workers link the firms.
solver = pyfixest.LsmrDemeaner()
fits = pyfixest.feols(formula, panel, vcov={"CRV1": "firm"}, demeaner=solver, lean=True).to_list()
print(pyfixest.etable(fits, type="tex"))
answer = [fit.coef()["union"] for fit in fits]
