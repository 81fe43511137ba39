"""A small builder of ONNX graphs. This is the only module that imports onnx."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from treecore._common.optional import import_optional

onnx = import_optional("onnx", "onnx")

ML = "ai.onnx.ml"
OPSETS = {"": 21, ML: 5}
IR_VERSION = 10  # the one that came with these opsets; runtimes reject newer ones than they know


def get_element_type(dtype: DTypeLike) -> int:
    return onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


class Graph:
    """Collects nodes. A value is its name; an array given in its place becomes a constant."""

    def __init__(self, input_names: Iterable[str]) -> None:
        opsets = [onnx.helper.make_opsetid(*opset) for opset in OPSETS.items()]
        self._model = onnx.ModelProto(
            ir_version=IR_VERSION, opset_import=opsets, producer_name="treecore"
        )
        self._graph = self._model.graph
        self._graph.name = "treecore"
        self._used_names = set(input_names)

    def add_input(self, name: str, dtype: DTypeLike, shape: Sequence[int], description: str) -> str:
        self._graph.input.append(_make_value_info(name, dtype, shape, description))
        return name

    def add_output(self, name: str, value: str, dtype: DTypeLike, shape: Sequence[int]) -> None:
        name = self._reserve_name(name)
        self._graph.node.add(op_type="Identity", input=[value], output=[name])
        self._graph.output.append(_make_value_info(name, dtype, shape, ""))

    def add(
        self,
        operator: str,
        *inputs: Any,
        domain: str = "",
        output_count: int = 1,
        **attributes: Any,
    ) -> str:
        """Add a node and return its first output."""
        names = [value if isinstance(value, str) else self._add_constant(value) for value in inputs]
        output = self._reserve_name(f"{operator}_{len(self._used_names)}")
        node = self._graph.node.add(op_type=operator, domain=domain, input=names, output=[output])
        node.output.extend(self._reserve_name(output) for _ in range(1, output_count))
        for key, value in attributes.items():
            if not isinstance(value, np.ndarray):
                node.attribute.append(onnx.helper.make_attribute(key, value))
            elif value.dtype.kind == "i":  # make_attribute would inspect each item in Python
                node.attribute.add(name=key, type=onnx.AttributeProto.INTS, ints=value.tolist())
            else:
                tensor = onnx.numpy_helper.from_array(value)
                node.attribute.append(onnx.helper.make_attribute(key, tensor))
        return output

    def add_conditional(
        self, condition: str, build_value: Callable[[], str], default: str, dtype: DTypeLike
    ) -> str:
        """Return the value of `build_value`, whose nodes run only if `condition`, or `default`."""
        outer, branches = self._graph, []
        for build in (build_value, lambda: self.add("Identity", default)):
            self._graph = onnx.GraphProto(
                name=self._reserve_name(f"branch_{len(self._used_names)}")
            )
            self._graph.output.append(_make_value_info(build(), dtype, [], ""))
            branches.append(self._graph)
        self._graph = outer
        return self.add("If", condition, then_branch=branches[0], else_branch=branches[1])

    def add_check(self, value: str, is_invalid: str, message: str, rank: int = 1) -> str:
        """Return `value`, through a node that fails if any element of `is_invalid` is true.

        ONNX has no assertion. An index out of range is an error, which quotes the node's name.
        """
        flags = self.add("Cast", is_invalid, to=get_element_type(np.uint8))  # bool fails on no rows
        any_invalid = self.add("ReduceMax", flags, keepdims=0)
        index = self.add("Cast", any_invalid, to=get_element_type(np.int64))
        shape = self.add("Gather", np.zeros((1, rank), np.int64), index)  # 0 keeps a dimension
        self._graph.node[-1].name = self._reserve_name(f"treecore: {message}")
        return self.add("Reshape", value, shape)

    def finish(self) -> Any:
        """The ``onnx.ModelProto``."""
        return self._model

    def _add_constant(self, value: Any) -> str:
        name = self._reserve_name(f"constant_{len(self._used_names)}")
        self._graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(value), name))
        return name

    def _reserve_name(self, name: str) -> str:
        while name in self._used_names:
            name += "_"
        self._used_names.add(name)
        return name


def _make_value_info(name: str, dtype: DTypeLike, shape: Sequence[int], description: str) -> Any:
    return onnx.helper.make_tensor_value_info(
        name, get_element_type(dtype), ["rows", *shape], description
    )
