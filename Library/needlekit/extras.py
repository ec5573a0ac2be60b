"""The packages that each feature needs beyond what Slicer bundles. A test checks that pyproject.toml agrees."""

EXTRAS = {
    "report": ["matplotlib>=3.8", "reportlab>=4.2"],
    "xlsx": ["openpyxl>=3.1"],
    "fem": ["scikit-fem>=11"],
    "pynite": ["PyNiteFEA>=3"],
    # An Intel Mac, as Slicer's build counts, has wheels only for a PyMC 5 that does not load beside ArviZ 1.
    "mcmc": ["pymc>=5.20", "arviz<1; sys_platform == 'darwin' and platform_machine == 'x86_64'"],
    "localization": ["onnxruntime>=1.20", "pydicom>=3"],
    "scanner": ["pydicom>=3", "pynetdicom>=3"],
    "live": ["pyigtl>=0.3.4"],
    "biopsy": [
        "openpyxl>=3.1",
        "xgboost>=3; sys_platform == 'darwin'",
        "xgboost-cpu>=3; sys_platform != 'darwin'",
    ],
    "probing": ["openpyxl>=3.1"],
    "bending": ["openpyxl>=3.1", "scikit-learn>=1.5"],
    "train": ["einops", "monai>=1.5", "onnx", "onnxruntime>=1.20", "onnxscript", "safetensors", "torch>=2.9", "tqdm"],
}
