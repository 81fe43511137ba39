"""ONNX Runtime sessions that evaluate a model over a frame or an array."""

import numpy as np
import onnx
import onnxruntime
import pandas as pd
from onnxruntime.capi.onnxruntime_pybind11_state import Fail, InvalidArgument

ONNX_ERRORS = (Fail, InvalidArgument)


def convert_input(column, input_type):
    if input_type == "tensor(double)":
        return column.astype("Float64").to_numpy(float, na_value=np.nan)
    if input_type == "tensor(string)":
        return column.astype("string").fillna("").to_numpy(object)
    match pd.api.types.infer_dtype(column):
        case "time":
            column = pd.to_timedelta(column.astype("string"))
        case "date" | "datetime64":
            column = pd.to_datetime(column, utc=True).dt.tz_localize(None)
    return column.dt.as_unit("us").to_numpy().view(np.int64)


def open_session(model):
    proto = model.to_onnx()
    onnx.checker.check_model(proto, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(proto.SerializeToString(), options)


def run_onnx(model, X):
    """Return the outputs by name."""
    session = open_session(model)
    if isinstance(X, pd.DataFrame):
        feed = {i.name: convert_input(X[i.name], i.type) for i in session.get_inputs()}
    else:
        feed = {"X": X}
    return dict(zip([o.name for o in session.get_outputs()], session.run(None, feed), strict=True))
