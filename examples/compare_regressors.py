"""Compare a regression tree, a model tree and one straight line on held-out rows."""

import matplotlib.pyplot as plt
import numpy as np

import treecore

# Synthetic rows: the power of a wind turbine is zero, then increases, then saturates.
rng = np.random.default_rng(0)
wind = rng.uniform(0, 20, (1000, 1))
power = np.interp(wind[:, 0], [3, 12, 20], [0, 200, 180]) + rng.normal(0, 12, len(wind))
train, test = slice(200), slice(200, None)

tree = treecore.RegressionTree(ccp_alpha="cv").fit(wind[train], power[train])
model_tree = treecore.ModelTree().fit(wind[train], power[train])
line = treecore.ModelTree(ridge=0, extrapolation=None).fit(wind[train], power[train]).collapse(0)
models = {"Regression tree": tree, "Model tree": model_tree, "Straight line": line}
print(model_tree.to_text(), end="\n\n")

figure, axes = plt.subplots(1, 3, figsize=(11, 3.6), sharey=True, layout="constrained")
grid = np.linspace(0, 20, 1000)[:, None]
print(f"{'':16}{'leaves':>7}{'correlation':>13}{'RMSE':>7}")
for ax, (name, model) in zip(axes, models.items(), strict=True):
    correlation = np.corrcoef(model.predict(wind[test]), power[test])[0, 1]
    error = np.sqrt(model.loss(wind[test], power[test]).mean())
    print(f"{name:16}{model.get_n_leaves():7}{correlation:13.4f}{error:7.1f}")
    ax.scatter(wind[test], power[test], s=6, color="0.65", label="Held-out rows")
    ax.plot(grid, model.predict(grid), color="#0072B2", label="Prediction")
    ax.set(title=f"{name}: r = {correlation:.3f}, RMSE {error:.1f}", xlabel="Wind speed (m/s)")
axes[0].set_ylabel("Power (kW)")
axes[0].legend(frameon=False)
figure.savefig("compare_regressors.png", dpi=150)
print("\nThe plot is in compare_regressors.png.")
