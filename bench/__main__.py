import os
import sys

# Set before NumPy loads, so that no library uses a thread that its case did not request.
os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1")

from bench.cli import main

sys.exit(main())
