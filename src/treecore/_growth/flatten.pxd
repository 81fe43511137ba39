from treecore._search.types cimport Node, SearchConfig

cdef dict flatten_tree(
    Node* root, Py_ssize_t n_splits, const SearchConfig* config, double weight_unit, object pruning
)
