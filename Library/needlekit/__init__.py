"""NeedleKit: MRI-guided needle procedures. Positions are world RAS millimetres, and stiffness is kPa."""

__version__ = "0.1.0"

THREAD_SETTINGS = {"OPENBLAS_NUM_THREADS": "1", "OMP_WAIT_POLICY": "PASSIVE"}
"""For the command and the worker. On a busy computer, threads that spin hold each other up for minutes."""
