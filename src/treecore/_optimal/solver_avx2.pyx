include "solver.pyx"
