from Cython.Build import cythonize
from setuptools import setup

import cknn

setup(ext_modules=cythonize("lorentzian.pyx", include_path=[cknn.get_include()]), py_modules=[])
