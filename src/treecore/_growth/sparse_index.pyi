from treecore._data.sparse import SparseMatrix

from .quantization import QuantizedMatrix

class IndexedSparseMatrix(QuantizedMatrix):
    def __init__(self, X: SparseMatrix) -> None: ...
