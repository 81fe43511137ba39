"""Validate tables, targets and weights, and encode them as arrays."""

from .numeric import create_matrix_infinity_error
from .rows import create_row_encoder
from .schema import Column, Schema
from .tables import encode_table, infer_and_encode_table
from .targets import check_weights, encode_labels, encode_numbers, infer_and_encode_labels
from .times import parse_category_times
from .totals import reject_total_rows

__all__ = [
    "Column",
    "Schema",
    "check_weights",
    "create_matrix_infinity_error",
    "create_row_encoder",
    "encode_labels",
    "encode_numbers",
    "encode_table",
    "infer_and_encode_labels",
    "infer_and_encode_table",
    "parse_category_times",
    "reject_total_rows",
]
