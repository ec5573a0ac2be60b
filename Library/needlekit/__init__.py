"""NeedleKit: MRI-guided needle procedures. Positions are world RAS millimetres, and stiffness is kPa."""

__version__ = "0.1.0"

ONE_BLAS_THREAD = ("OPENBLAS_NUM_THREADS", "1")
"""For the command and the worker. On a busy computer, OpenBLAS's threads wait on each other for minutes."""
