"""Gather the rows of small nodes, and grow their subtrees with the local engine."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from treecore._common.arrays import Ints
from treecore._growth.builder import grow_tree, quantize
from treecore._growth.parameters import GrowthParameters
from treecore._growth.targets import Targets
from treecore._tree.tree import Tree

from .exchange import PartialTree, allocate_partition_buffer
from .node_search import Node
from .partitions import Partitions
from .shard import Shard
from .tree_builder import MAX_GATHERED_BYTES, TreeBuilder

TASKS_PER_THREAD = 4
MIN_TASK_BYTES = 2**20


class Piece(NamedTuple):
    """One shard's rows of some nodes. Those of node i are ``starts[i]:starts[i + 1]``."""

    first_row: int
    starts: NDArray[Any]
    X: NDArray[Any]
    y: NDArray[Any]
    weights: NDArray[Any] | None


class NodeGroup(NamedTuple):
    """The nodes of one tree whose subtrees one task grows."""

    builder: TreeBuilder
    nodes: list[Node]


def _extract_pieces(
    trees: dict[int, PartialTree], groups: list[tuple[int, list[int]]], shards: list[Shard]
) -> list[list[Piece]]:
    """Each of `groups` has the index of a tree, and those of its nodes."""
    pieces: list[list[Piece]] = [[] for _ in groups]
    buffer = allocate_partition_buffer(shards)
    for shard in shards:
        rows_by_tree = {index: tree.partition_rows(shard, buffer) for index, tree in trees.items()}
        for own, (tree_index, nodes) in zip(pieces, groups, strict=True):
            starts, rows, weights = rows_by_tree[tree_index].select_rows(nodes)
            own.append(Piece(shard.first_row, starts, shard.X[rows], shard.y[rows], weights))
    return pieces


def _grow_subtrees(
    n_categories: Ints,
    n_classes: tuple[int, ...] | None,
    tasks: list[tuple[GrowthParameters, int]],
    sources: list[list[Piece]],
) -> list[Tree]:
    # In the table's order, so that sums which round do not depend on the partitioning.
    pieces = sorted((piece for source in sources for piece in source), key=lambda p: p.first_row)
    trees = []
    for index, (growth, seed) in enumerate(tasks):
        spans = [slice(*piece.starts[index : index + 2]) for piece in pieces]
        X, y, weights = (
            None
            if arrays[0] is None
            else np.concatenate(list(map(np.ndarray.__getitem__, arrays, spans, strict=True)))
            for arrays in list(zip(*pieces, strict=True))[2:]
        )
        assert X is not None and y is not None
        targets = Targets(np.ascontiguousarray(y), n_classes)
        trees.append(grow_tree(quantize(X, n_categories), targets, growth, weights, seed=seed))
    return trees


def _group_nodes(builder: TreeBuilder, max_row_count: float) -> list[NodeGroup]:
    groups: list[NodeGroup] = []
    row_count = np.inf
    for node in sorted(builder.gathered_nodes, key=lambda node: -node.row_count):
        if row_count + node.row_count > max_row_count:
            groups.append(NodeGroup(builder, []))
            row_count = 0
        groups[-1].nodes.append(node)
        row_count += node.row_count
    return groups


def _count_gathered_rows(builders: Sequence[TreeBuilder]) -> int:
    return sum(node.row_count for builder in builders for node in builder.gathered_nodes)


def _shuffle_nodes(
    partitions: Partitions,
    builders: Sequence[TreeBuilder],
    n_classes: tuple[int, ...] | None,
    oldest_tree_index: int,
) -> None:
    context = builders[0].context
    row_bytes = 8 * (context.feature_count + context.output_count)
    even_share = _count_gathered_rows(builders) / (TASKS_PER_THREAD * partitions.count_threads())
    max_row_count = np.clip(even_share, MIN_TASK_BYTES / row_bytes, MAX_GATHERED_BYTES / row_bytes)
    groups = [group for builder in builders for group in _group_nodes(builder, max_row_count)]
    trees = {b.sample.tree_index: b.get_partial_tree(oldest_tree_index) for b in builders}
    indices = [(b.sample.tree_index, [node.index for node in nodes]) for b, nodes in groups]
    grow = partial(_grow_subtrees, context.plan.n_categories, n_classes)
    consumers = [
        partial(grow, [(builder.create_subtree_parameters(node), node.seed) for node in nodes])
        for builder, nodes in groups
    ]
    results = partitions.shuffle(partial(_extract_pieces, trees, indices), consumers)
    for group, subtrees in zip(groups, results, strict=True):
        for node, subtree in zip(group.nodes, subtrees, strict=True):
            node.subtree = subtree


def grow_gathered_nodes(
    partitions: Partitions,
    builders: Sequence[TreeBuilder],
    n_classes: tuple[int, ...] | None,
    oldest_tree_index: int,
) -> None:
    """Set the `subtree` of each node that `builders` left to be gathered.

    The trees share one shuffle, unless that would copy more rows than one tree has.
    """
    if not (builders := [builder for builder in builders if builder.gathered_nodes]):
        return
    is_shared = _count_gathered_rows(builders) <= builders[0].root.row_count
    for batch in [builders] if is_shared else [[builder] for builder in builders]:
        _shuffle_nodes(partitions, batch, n_classes, oldest_tree_index)
