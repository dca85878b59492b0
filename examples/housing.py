"""House prices in Boston, by a line, a plane, chosen features and neighbours. Writes housing.png.

The data (Harrison and Rubinfeld 1978) come with mlxtend. One column is built on the racial make-up
of each town: they serve here to reproduce published figures, and not as a model to price houses by.
"""

import matplotlib.pyplot as plt
import pandas as pd
from mlxtend.data import boston_housing_data
from sklearn.model_selection import train_test_split

import fastols

NAMES = "crim zn indus chas nox rm age dis rad tax ptratio b lstat"

X, y = boston_housing_data()
X, y = X[y < 50], y[y < 50]  # prices were capped at 50
_, (left, middle, right) = plt.subplots(1, 3, figsize=(14, 4.2), layout="constrained")

rooms = X[:, 5]
x_train, x_test, y_train, y_test = train_test_split(rooms, y, test_size=0.2, random_state=666)
line = fastols.ols(x_train, y_train)
scores = fastols.metrics.evaluate(y_test, line.predict(x_test))
print(f"rooms alone: test MSE {scores.mse:.4f}, RMSE {scores.rmse:.4f}, MAE {scores.mae:.4f}")
fastols.plot.fit(line, x_test, y_test, ax=left)
left.set(title="Rooms alone, on the test rows", xlabel="rooms", ylabel="price, $1000")

X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=666)
plane = fastols.LinearRegression().fit(X_train, y_train)
print(f"all features: test R² {plane.score(X_test, y_test):.4f}")
fastols.plot.fit(plane, X_test, y_test, ax=middle)
middle.set(title="All features, on the test rows", xlabel="actual price", ylabel="predicted price")

train, test = (pd.DataFrame(rows, columns=NAMES.split()) for rows in (X_train, X_test))
cv = fastols.cross_validate(train, y_train, search="subsets", folds=10)
for name, chosen in (("best", cv.best), ("simplest", cv.simplest)):
    features = ", ".join(chosen.feature_names)
    print(f"{name} subset, {features}: test R² {chosen.score(test, y_test):.4f}")
fastols.plot.validation(cv, ax=right)
right.set(title="The best subset of each size", ylabel="held-out mean squared error")

neighbours = fastols.KNeighborsRegressor().fit(X_train, y_train)
print(f"5 neighbours: test R² {neighbours.score(X_test, y_test):.4f}")

grid = [
    {"weights": ["uniform"], "n_neighbors": range(1, 11)},
    {"weights": ["distance"], "n_neighbors": range(1, 11), "p": range(1, 6)},
]
search = fastols.KNeighborsRegressorCV(grid).fit(X_train, y_train)
print(f"best neighbours: {search.best_params_}, CV score {search.best_score_:.4f}")
print(f"best neighbours: test R² {search.score(X_test, y_test):.4f}")

plt.savefig("housing.png")
