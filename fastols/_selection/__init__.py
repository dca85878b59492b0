"""Choosing a model by cross-validation, from one summary for each fold.

`fold_rules.py` says which rows are in which fold, and `fold_summaries.py` reads them. A search from
`searches.py` fits its candidates on each training set, and `scoring.py` scores them. In this folder
a *term* is one of a formula's, which may have many columns.
"""
