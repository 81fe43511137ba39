"""The exact split search: a sequence of stages, compiled once for each instruction set.

Terms
    statistic  one running sum that a criterion needs: an output's targets, or a class's weight
    code       a 16-bit stand-in for a value, in the same order (see _growth/quantization.pyx)
    block      the features of one node that share the lanes of a vector
    bin        a run of codes; its upper *edge* is a candidate threshold

Stages, with their files in _search/
    1. prepare     task -> NodeStatistics, NodeRows: numbers that sum exactly
    2. bin_plan    code ranges -> BinPlan
    3. histogram   NodeRows, BinPlan -> Histogram
    4. scan        Histogram -> ScanResult: the gain at every edge, and a bound inside every bin
    5. refine      RefinementRequest, NodeRows -> SplitInfo, by sorting the bins that could win
    6. partition   SplitInfo -> reordered row indices

No threshold that could win is skipped, so the search is exact. A categorical feature goes from
stage 3 to a search over subsets. A row-based criterion bounds whole features, and sorts the rest.
Where they are faster, small_node, counting and class_squares replace stages 2 to 5 and give the
same split; searcher chooses for each node. streaming runs stages 2 and 3 on a few rows at a time,
and kept_bins runs stage 2 once for all rounds of boosting. batch/ has all stages for several small
nodes at once, and large_node/ divides each stage of one node between threads, by rows.

An included file calls only earlier ones, and a criterion through the Criterion struct.
"""

cimport cython
from libc.math cimport INFINITY, NAN, ceil, fabs, sqrt
from libc.stdint cimport int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memchr, memcmp, memcpy, memmove, memset

from treecore._common.matrix cimport Matrix, get_value, get_value_address, read_value
from treecore._common.memory cimport Buffer, release_buffer, reserve_buffer, reserve_dense_buffer
from treecore._common.random cimport (
    FEATURE_STREAM,
    THRESHOLD_STREAM,
    draw_below,
    draw_bits,
    draw_fraction,
)
from treecore._common.simd cimport *
from treecore._common.sort cimport SortEntry, decode_sort_key, encode_sort_key, sort_entries
from treecore._common.thread_team cimport load_atomic, replace_atomic
from treecore._common.weight_sum cimport WeightSum, add_weight, get_low_constant
from treecore._search.row_copy cimport copy_rows
from treecore._search.rules cimport compute_correction_factor, compute_midpoint
from treecore._search.splitter cimport Splitter
from treecore._search.types cimport *

import numpy as np

from treecore._common.threads import check_cancellation, run_tasks

include "_search/state.pxi"
include "_search/workspace.pxi"
include "_search/selection.pxi"
include "_search/fixed_point.pxi"
include "_search/node_rows.pxi"
include "_search/constraints.pxi"
include "_search/feature_block.pxi"
include "_search/bin_plan.pxi"
include "_search/bin_assignment.pxi"
include "_search/histogram.pxi"
include "_search/histogram_cache.pxi"
include "_search/scan.pxi"
include "_search/small_node.pxi"
include "_search/counting.pxi"
include "_search/class_squares.pxi"
include "_search/sorted_scan.pxi"
include "_search/refine.pxi"
include "_search/category_statistics.pxi"
include "_search/chance_correction.pxi"
include "_search/row_subsets.pxi"
include "_search/categorical.pxi"
include "_search/prepare_weights.pxi"
include "_search/prepare_regression.pxi"
include "_search/prepare_classification.pxi"
include "_search/prepare_small_node.pxi"
include "_search/prepare.pxi"
include "_search/reload_rows.pxi"
include "_search/partition.pxi"
include "_search/feature_group.pxi"
include "_search/streaming.pxi"
include "_search/kept_bins.pxi"
include "_search/searcher.pxi"
include "_search/inspection.pxi"
include "_search/criteria/registry.pxi"
include "_search/criteria/quadratic.pxi"
include "_search/criteria/divergence.pxi"
include "_search/criteria/zero_one.pxi"
include "_search/criteria/median.pxi"
include "_search/criteria/linear.pxi"
include "_search/split_outcome.pxi"
include "_search/feature_permutation.pxi"
include "_search/sparse_splitter.pxi"
include "_search/batch/state.pxi"
include "_search/batch/sorting_network.pxi"
include "_search/batch/prepare.pxi"
include "_search/batch/order.pxi"
include "_search/batch/scan.pxi"
include "_search/batch/search.pxi"
include "_search/batch/partition.pxi"
include "_search/batch/split.pxi"
include "_search/large_node/runs.pxi"
include "_search/large_node/prepare.pxi"
include "_search/large_node/histogram.pxi"
include "_search/large_node/refine.pxi"
include "_search/large_node/search.pxi"
include "_search/large_node/partition.pxi"
include "_search/exact_splitter.pxi"
include "_search/reweighting_splitter.pxi"
include "_search/merged_search.pxi"
