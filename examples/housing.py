"""House prices in Boston, by a line, a plane and nearest neighbours. Writes housing.png.

The data (Harrison and Rubinfeld 1978) come with mlxtend. One column is built on the racial make-up
of each town: they serve here to reproduce published figures, and not as a model to price houses by.
"""

import matplotlib.pyplot as plt
from mlxtend.data import boston_housing_data
from sklearn.model_selection import train_test_split

import fastols

X, y = boston_housing_data()
X, y = X[y < 50], y[y < 50]  # prices were capped at 50
_, (left, right) = plt.subplots(1, 2, figsize=(10, 4.2), layout="constrained")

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
fastols.plot.fit(plane, X_test, y_test, ax=right)
right.set(title="All features, on the test rows", xlabel="actual price", ylabel="predicted price")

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
