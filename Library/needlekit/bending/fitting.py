"""Fits each kind of regressor to rows [example, step, feature], and keeps its weights as plain arrays."""

import warnings
from collections.abc import Callable

import numpy as np

from needlekit.arrays import Array
from needlekit.bending.regressors import Weights
from needlekit.errors import require

TREES = 32
MAX_TREE_DEPTH = 14
MAX_ROWS_PER_TREE = 12_000
BATCH = 256
FFNN_UPDATES = 1500
LSTM_UPDATES = 900
LSTM_SIZE = 24


def fit_ols(rows: Array, targets: Array, directed: int, seed: int) -> Weights:
    """A feature with no direction cannot say which way a track bends, so its slope is zero."""
    slopes = np.zeros(rows.shape[2])
    slopes[:directed] = np.linalg.lstsq(rows[:, -1, :directed].astype(float), targets, rcond=1e-6)[0]
    return {"slopes": slopes}


def fit_forest(rows: Array, targets: Array, directed: int, seed: int) -> Weights:
    forest = require("sklearn.ensemble", "bending").RandomForestRegressor(
        n_estimators=TREES,
        max_depth=MAX_TREE_DEPTH,
        min_samples_leaf=12,
        max_features=0.4,
        max_samples=min(MAX_ROWS_PER_TREE, len(rows)),
        random_state=seed,
        n_jobs=-1,
    )
    return forest_weights(forest.fit(rows[:, -1], targets).estimators_)


def forest_weights(estimators: list) -> Weights:
    trees = [estimator.tree_ for estimator in estimators]
    roots = np.cumsum([0, *(tree.node_count for tree in trees[:-1])])
    children = []
    for root, tree in zip(roots, trees, strict=True):
        pairs = np.column_stack([tree.children_left, tree.children_right])
        children.append(root + np.where(pairs < 0, np.arange(tree.node_count)[:, None], pairs))
    return {
        "roots": roots.astype(np.int32),
        "depth": np.array(max(tree.max_depth for tree in trees)),
        "children": np.concatenate(children).astype(np.int32),
        "columns": np.concatenate([tree.feature.clip(0) for tree in trees]).astype(np.int32),
        "thresholds": np.concatenate([tree.threshold for tree in trees]).astype(np.float32),
        "values": np.concatenate([tree.value[:, 0, 0] for tree in trees]).astype(np.float32),
    }


def fit_ffnn(rows: Array, targets: Array, directed: int, seed: int) -> Weights:
    network = require("sklearn.neural_network", "bending").MLPRegressor(
        hidden_layer_sizes=(48, 48),
        alpha=0.5,
        batch_size=min(BATCH, len(rows)),
        learning_rate_init=2e-3,
        max_iter=min(max(FFNN_UPDATES * BATCH // len(rows), 2), 40),
        random_state=seed,
    )
    # Training stops early on purpose: a network that is run to convergence learns the noise.
    with warnings.catch_warnings(action="ignore", category=require("sklearn.exceptions", "bending").ConvergenceWarning):
        network.fit(rows[:, -1], targets.astype(np.float32))
    layers = {f"w{index}": matrix for index, matrix in enumerate(network.coefs_)}
    return layers | {f"b{index}": bias for index, bias in enumerate(network.intercepts_)}


def fit_lstm(rows: Array, targets: Array, directed: int, seed: int) -> Weights:
    torch = require("torch", "train")
    inputs, wanted = torch.from_numpy(rows), torch.from_numpy(targets.astype(np.float32))
    updates = min(LSTM_UPDATES, 40 * len(rows) // BATCH + 10)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        lstm, head = torch.nn.LSTM(rows.shape[2], LSTM_SIZE, batch_first=True), torch.nn.Linear(LSTM_SIZE, 1)
        optimiser = torch.optim.AdamW([*lstm.parameters(), *head.parameters()], weight_decay=0.1)
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 1e-2, total_steps=updates)
        for batch in torch.randint(len(rows), (updates, BATCH)):
            optimiser.zero_grad()
            torch.nn.functional.mse_loss(head(lstm(inputs[batch])[0][:, -1])[:, 0], wanted[batch]).backward()
            optimiser.step()
            schedule.step()
    return lstm_weights(lstm.state_dict() | head.state_dict())


def lstm_weights(state: dict) -> Weights:
    arrays = {name: tensor.numpy() for name, tensor in state.items()}
    return {
        "input": arrays["weight_ih_l0"].T.copy(),
        "recurrent": arrays["weight_hh_l0"].T.copy(),
        "bias": arrays["bias_ih_l0"] + arrays["bias_hh_l0"],
        "output": arrays["weight"][0],
        "output_bias": arrays["bias"],
    }


FITTERS: dict[str, Callable[[Array, Array, int, int], Weights]] = {
    "ols": fit_ols,
    "forest": fit_forest,
    "ffnn": fit_ffnn,
    "lstm": fit_lstm,
}
