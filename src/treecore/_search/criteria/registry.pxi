# The criteria by name. Each file in this directory registers its own when the module is imported.

cdef enum:
    MAX_CRITERIA = 32

cdef Criterion[MAX_CRITERIA] criteria
cdef dict criterion_indices = {}


cdef Criterion* register_criterion(tuple names) except NULL:
    """Return a new criterion for the caller to fill in. Its flags and functions start as 0."""
    cdef int index = len(criterion_indices)
    if index == MAX_CRITERIA:
        raise ValueError(f"There are more than MAX_CRITERIA={MAX_CRITERIA} criteria.")
    criterion_indices.update(dict.fromkeys(names, index))
    criteria[index].cost_degree, criteria[index].class_impurity_scale = 1, 1
    return &criteria[index]


cdef Criterion* get_criterion(str name) except NULL:
    return &criteria[<int>criterion_indices[name]]
